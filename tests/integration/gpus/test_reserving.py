"""A job's GPUs on one host: which it gets, how it waits, and how its reservation ends."""

import os
import signal
import subprocess
import sys

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.witness import STUBBORN

pytest_plugins = ["support.target"]


def test_jobs_get_gpus_of_their_own_and_the_others_wait_in_order_of_arrival(yard):
    yard.submit_all(yard.job("a", 1), yard.job("b", 2), yard.job("c", 4), yard.job("d", 1))
    assert yard.until("a", state="running")["gpus"] == {"n1": [0]}
    assert yard.until("b", state="running")["gpus"] == {"n1": [1, 2]}
    yard.until("c", state="pending", gpus={}, message="waiting for 4 GPUs on n1 (1 of 4 free; in use by a, b)")
    yard.until("d", message="waiting for a GPU on n1 (1 of 4 free; in use by a, b; 1 earlier job waits)")
    yard.finish("a", "b")
    yard.until("d", message="waiting for a GPU on n1 (0 of 4 free; in use by c)")
    yard.finish("c", "d")
    assert yard.wait("d")["state"] == "succeeded"
    assert sorted(yard.starts()) == [("a", "n1", "0"), ("b", "n1", "1,2"), ("c", "n1", "0,1,2,3"), ("d", "n1", "0")]


@pytest.mark.parametrize("resources", [{}, {"gpus": 0}])
def test_a_job_that_asks_for_none_is_left_as_it_is(yard, resources):
    yard.submit("all", 4)
    run = 'echo "${CUDA_VISIBLE_DEVICES-unset} ${CUDA_DEVICE_ORDER-unset}" > "$MARKS/seen"'
    (record,) = yard.submit_all({"name": "job", "target": "n1", "resources": resources, "run": run}, wait=True)
    assert (yard.target.marked("seen"), "gpus" in record) == (["unset unset"], False)


def test_a_gpu_on_which_a_stranger_computes_is_not_free(yard):
    yard.gpus["n1"].compute_on(0, 2)
    assert yard.run("a", 2)["gpus"] == {"n1": [1, 3]}
    yard.submit("b", 3, then=":")
    yard.until("b", message="waiting for 3 GPUs on n1 (2 of 4 free; in use by process 4711 (python))")
    yard.gpus["n1"].compute_on(2)
    assert yard.wait("b")["gpus"] == {"n1": [0, 1, 3]}


def test_nothing_is_handed_out_while_nvidia_smi_fails(yard):
    yard.submit_all(yard.job("a", 4), yard.job("b", then=":"))
    yard.starts(1)
    (yard.gpus["n1"].folder / "broken").touch()
    yard.finish("a")
    fails = "nvidia-smi fails (Failed to initialize NVML: Driver/library version mismatch)"
    yard.until("b", message=f"waiting for a GPU on n1 ({fails})")
    with pytest.raises(InvalidJob, match=r"n1 has no GPU to give, since nvidia-smi fails \(Failed to initialize NVML"):
        yard.submit("c")
    (yard.gpus["n1"].folder / "broken").unlink()
    assert yard.wait("b")["state"] == "succeeded"


@pytest.mark.parametrize("source", ["login", "jobyard_env", "jobyard_setup", "env", "uuids", "jobyard_gpus"])
def test_gpus_are_chosen_within_those_that_the_job_would_have_had(yard, monkeypatch, source):
    variables, fields = yard.variables["n1"], {}
    if source == "login":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,2")
    elif source == "jobyard_env":
        variables["jobyard_env"]["CUDA_VISIBLE_DEVICES"] = "3,2"
    elif source == "jobyard_setup":
        variables["jobyard_setup"] = "export CUDA_VISIBLE_DEVICES=3,2"
    elif source == "env":
        fields["env"] = {"CUDA_VISIBLE_DEVICES": "3,2"}
    elif source == "uuids":
        fields["env"] = {"CUDA_VISIBLE_DEVICES": f"{yard.gpus['n1'].uuids[3]},{yard.gpus['n1'].uuids[2][:12]}"}
    else:
        variables["jobyard_gpus"] = [2, 3, 7]
    record = yard.run("a", then='[ "$CUDA_DEVICE_ORDER" = PCI_BUS_ID ]', **fields)
    assert (record["state"], yard.starts()) == ("succeeded", [("a", "n1", "2")])
    with pytest.raises(InvalidJob, match=r"the job asks for 3, but n1 has 2 of its 4 within (CUDA_VIS|jobyard_gpus)"):
        yard.submit("b", 3, **fields)


def test_numbers_are_read_in_the_order_that_cuda_gives_them(yard, tmp_path):
    """CUDA's library is a stand-in, for which device 0 is nvidia-smi's last."""
    last = bytes.fromhex(yard.gpus["n1"].uuids[3].removeprefix("GPU-").replace("-", ""))
    source = f"""
        #include <string.h>
        int cuInit(unsigned flags) {{ return 0; }}
        int cuDeviceGetCount(int *count) {{ *count = 1; return 0; }}
        int cuDeviceGet(int *device, int number) {{ *device = number; return 0; }}
        int cuDeviceGetUuid(char *uuid, int device) {{
            unsigned char own[] = {{{",".join(map(str, last))}}};
            memcpy(uuid, own, 16);
            return 0;
        }}
    """
    subprocess.run(["gcc", "-shared", "-xc", "-o", tmp_path / "libcuda.so.1", "-"], input=source, text=True, check=True)
    env = {"LD_LIBRARY_PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0"}
    assert yard.run("a", env=env)["gpus"] == {"n1": [3]}
    assert yard.run("b", env=env | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})["gpus"] == {"n1": [0]}


@pytest.mark.parametrize("setup", ["export CUDA_VISIBLE_DEVICES=1", "unset CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER"])
def test_a_setup_that_reaches_for_other_gpus_fails_the_job(yard, setup):
    record = yard.run("a", setup=setup)
    assert (record["state"], yard.starts()) == ("failed", [])
    assert "setup has changed CUDA_VISIBLE_DEVICES" in record["message"]


def test_a_job_that_waits_for_another_keeps_no_place_in_line(yard):
    yard.submit_all(yard.job("a"), yard.job("b", 4, after=["a"]))
    assert yard.run("c")["gpus"] == {"n1": [1]}


def test_a_cancel_takes_a_job_out_of_the_line(yard):
    yard.submit_all(yard.job("a", 3), yard.job("b", 2), yard.job("c", then=":"))
    yard.until("c", message="waiting for a GPU on n1 (1 of 4 free; in use by a; 1 earlier job waits)")
    yard.cancel("b")
    assert [yard.wait(name)["state"] for name in "bc"] == ["cancelled", "succeeded"]


def test_each_attempt_has_gpus(yard):
    record = yard.run("a", 4, then='[ "$JOB_ATTEMPT" = 2 ]', retry={"error": 1})
    assert (record["state"], yard.starts()) == ("succeeded", 2 * [("a", "n1", "0,1,2,3")])


@pytest.mark.parametrize("victims", [[0], [1], [0, 1]], ids=["keeper", "inner", "both"])
def test_after_a_kill_the_gpus_go_to_the_next_job_once_no_process_is_left(yard, victims):
    """Nothing reads the killed job's record, which would clear up after it."""
    yard.submit("job", 4, then=f'{STUBBORN}; touch "$MARKS/ready"; echo >> "$MARKS/ready"; sleep 600')
    yard.target.await_marks("ready")
    yard.submit("next", then=":")
    keeper = int(yard.target.stored().read("receipt")["native_id"])
    (inner,) = [
        pid
        for pid in processes.descendants([keeper])
        if processes.link_of(pid, "exe") == processes.link_of(keeper, "exe")
    ]
    pids = [(keeper, inner)[place] for place in victims]
    processes.send(pids, signal.SIGSTOP)
    processes.send(pids, signal.SIGKILL)
    assert [name for name, _, _ in yard.starts(2)] == ["job", "next"]


@pytest.mark.skipif(os.getuid(), reason="only root can act as another user")
def test_another_users_reservation_counts_and_is_named(yard):
    claim = (
        "import os, sys; from ansible_collections.jobyard.core.plugins.module_utils._backends.host.gpus import claims;"
        "os.setuid(65534); held = claims.reserve([{'uuid': sys.argv[1]}], 1, 'theirs'); print(flush=True); input()"
    )
    argv = [sys.executable, "-c", claim, yard.gpus["n1"].uuids[0]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as other:
        other.stdout.readline()
        yard.submit("a", 4, then=":")
        yard.until("a", message="waiting for 4 GPUs on n1 (3 of 4 free; in use by theirs of nobody)")
        other.kill()
    assert yard.wait("a")["state"] == "succeeded"


def test_nvidia_smi_gets_the_library_path_of_the_job(yard):
    script = yard.gpus["n1"].folder / "nvidia-smi"
    script.write_text(script.read_text().replace("\n", '\n[ "$LD_LIBRARY_PATH" = /opt/driver ] || exit 12\n', 1))
    yard.variables["n1"]["jobyard_setup"] = "export LD_LIBRARY_PATH=/opt/driver"
    assert yard.run("a")["state"] == "succeeded"


@pytest.mark.slow
def test_a_query_that_hangs_is_made_again(yard):
    script = yard.gpus["n1"].folder / "nvidia-smi"
    script.write_text(script.read_text().replace("\ncase", '\n[ "$1" = -L ] || ! mkdir hung || sleep 600\ncase', 1))
    assert yard.run("a")["state"] == "succeeded"
    assert (yard.gpus["n1"].folder / "hung").exists()
