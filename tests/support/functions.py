"""What an executor must do on every back end. The functions are nested, so they travel as a script's do."""

import concurrent.futures
import os
import time

import jobyard
import pytest

from .cluster import built
from .waiting import eventually, is_running


def executor(user, **fields):
    return jobyard.Executor(user.inventories, **{**fields, "env": {"MARKS": str(user.marks), **fields.get("env", {})}})


def assert_value_exception_and_cancel(user, **fields):
    """The three go out together, so the cancel is of one point among others."""

    def hold():
        with open(f"{os.environ['MARKS']}/holding", "a") as file:
            print(os.getpid(), file=file)
        time.sleep(600)

    def outlast():
        while not os.path.exists(f"{os.environ['MARKS']}/finish"):
            time.sleep(0.1)
        return {"sum": sum(numbers)}

    numbers = [1, 2, 3]
    with executor(user, **fields) as pool:
        held, value, error = pool.submit(hold), pool.submit(outlast), pool.submit(lambda key: {}[key], "missing")
        try:
            (pid,) = eventually(lambda: user.marked("holding") or (held.done() and held.result()), timeout=200)
            eventually(held.running)
            assert held.cancel()
            eventually(lambda: not is_running(pid))
        finally:
            user.finish()
            held.cancel()
        assert value.result() == {"sum": 6}
        with pytest.raises(KeyError, match="missing") as raised:
            error.result()
        with pytest.raises(concurrent.futures.CancelledError):
            held.result()
    assert "in <lambda>" in str(raised.value.__cause__)
    assert [point["state"] for point in held.job.wait().points][:1] == ["cancelled"]


def assert_two_ranks_all_reduce(user, **fields):
    def all_reduce(factor):
        import torch

        torch.distributed.init_process_group("gloo")
        total = torch.tensor(factor * (torch.distributed.get_rank() + 1))
        torch.distributed.all_reduce(total)
        torch.distributed.destroy_process_group()
        return int(os.environ["RANK"]), int(total)

    with executor(user, nodes=2, setup=f"PATH={built('examples/installed').parent}/bin:$PATH", **fields) as pool:
        future = pool.submit(all_reduce, 10)
    assert (future.result(), future.results()) == ((0, 30), [(0, 30), (1, 30)])
