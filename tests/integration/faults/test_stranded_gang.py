"""A job of several nodes that a shutdown of HTCondor's schedd has stranded. It spoils its pool, so it has its own."""

import pytest
from support.batch import BatchLogin, site_apart
from support.slurm import give
from support.waiting import eventually
from support.witness import Witness


@pytest.mark.slow
def test_it_is_lost_and_frees_its_name_but_stays_in_the_queue(tmp_path):
    with site_apart("htcondor", tmp_path / "pool") as pool, pool.visited():
        folder = tmp_path / "user"
        folder.mkdir()
        give(folder)
        login, witness = BatchLogin(folder, pool), Witness(folder / "witness")
        number = login.submit(run=witness.held(), nodes=2, retry={"lost": 1})["native_id"]
        witness.await_starts(2)
        with pool.without_controller():
            eventually(lambda: not witness.alive())
        record = login.wait()
        assert (record["state"], record["reason"]) == ("failed", "lost")
        assert "after its schedd has shut down" in record["message"]
        witness.check(starts=2, ends=0)

        login.cancel()
        login.submit(run="true")
        assert login.wait()["state"] == "succeeded"
        # Without the job, the schedd would crash at its next try to reconnect.
        assert pool.run("condor_q", "-all", number, "-af", "JobStatus").split() == ["2"]
