"""From an ssh alias to a training on two nodes."""

import re
import shlex

import pytest
from support.cluster import ROOT
from support.slurm import faulty
from support.ssh_alias import Newcomer

pytest_plugins = ["support.index"]

# Each rank sees only one of the two features, so the weights come out right only if the ranks work together.
TRAIN = """\
import os, time
from multiprocessing.connection import Client, Listener
import numpy

rank, address = int(os.environ["RANK"]), (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
peer = Listener(address).accept() if rank == 0 else None
while peer is None:
    try:
        peer = Client(address)
    except ConnectionRefusedError:
        time.sleep(0.1)
x = numpy.zeros((50, 2))
x[:, rank] = numpy.linspace(-1, 1, 50)
y, weights = x @ [2, -3], numpy.zeros(2)
for _ in range(60):
    gradient = x.T @ (x @ weights - y) / len(x)
    peer.send(gradient)
    weights -= gradient + peer.recv()
print(os.environ["SLURMD_NODENAME"], weights.round(3).tolist())
"""
WANTS_ACCOUNT = '[[ $* == *--account=* ]] || { echo "sbatch: error: Name an account" >&2; exit 1; }; $REAL "$@"'


@pytest.fixture
def newcomer(slurm, tmp_path):
    with Newcomer(tmp_path / "laptop", slurm, hpc="127.0.0.2") as newcomer:
        yield newcomer


@pytest.mark.cluster(HIDDEN="0")  # Its user has a home in which nothing has run.
def test_the_readmes_two_commands_train_on_two_nodes(slurm, newcomer, index):
    index.add_numpy()
    index.become_default(slurm.home("slurm"))
    (newcomer.folder / "train.py").write_text(TRAIN)
    (newcomer.folder / "requirements.txt").write_text("numpy\n")
    lines = re.search(r"```sh\njobyard (.+)\njobyard (.+)\n```", (ROOT / "README.md").read_text()).groups()
    init, run = (shlex.split(line, comments=True) for line in lines)

    shown = newcomer.jobyard(*init).stdout
    trained = newcomer.jobyard(*run).stdout

    assert re.search(r"partition +main \(default\): 2 nodes, 8 GPUs per node, no time limit", shown)
    assert re.search(r"partition +short: 2 nodes, 8 GPUs per node, up to 10:00", shown)
    assert re.search(r"ok +slurm .* would take a job", shown)
    assert newcomer.entry("hpc") == {"jobyard_backend": "slurm", "jobyard_data": "$SCRATCH/jobyard"}
    assert {"[0] n1 [2.0, -3.0]", "[1] n2 [2.0, -3.0]"} <= set(trained.splitlines())
    record = newcomer.record("status", "train")
    assert record["state"] == "succeeded" and record["job_dir"].startswith(f"{slurm.home('slurm')}/scratch/jobyard/")


@pytest.mark.cluster(ACCOUNTING="1")
def test_only_a_user_at_a_terminal_chooses_among_partitions_and_accounts(slurm, newcomer, tmp_path):
    for change in ("add account lab,grant", f"add user {slurm.user} account=lab,grant defaultaccount=lab"):
        slurm.run("sacctmgr", "--immediate", *change.split())

    quiet = newcomer.on_terminal("init", "hpc", "--json")
    assert "Which" not in quiet.read() and quiet.wait() == 0
    assert "jobyard_slurm" not in newcomer.entry("hpc")

    newcomer.default_inventory.unlink()
    asking = newcomer.on_terminal("init", "hpc")
    for question, answer in [
        ("Which partition should jobs use? (main, short) [main]", "none of them"),
        ("Which partition", ""),
        ("Which account should jobs use? (grant, lab) [lab]", "grant"),
        ("Keep the jobs' files in", "n"),
    ]:
        asking.expect_exact(question)
        asking.sendline(answer)
    assert "jobyard run -t hpc -- python train.py" in asking.read() and asking.wait() == 0
    assert newcomer.entry("hpc") == {"jobyard_backend": "slurm", "jobyard_slurm": {"account": "grant"}}

    # The only account is written down if the site wants it named.
    newcomer.default_inventory.unlink()
    slurm.run("sacctmgr", "--immediate", "remove", "user", slurm.user, "account=grant")
    faulty(tmp_path, "sbatch", WANTS_ACCOUNT)
    with (slurm.home("slurm") / ".profile").open("a") as profile:
        profile.write(f"export PATH={tmp_path}:$PATH\n")
    assert newcomer.json("init", "hpc")["added"]["jobyard_slurm"] == {"account": "lab"}


@pytest.mark.slow
@pytest.mark.cluster(MESSAGE_TIMEOUT="2")
def test_a_login_node_is_no_plain_host_while_slurm_is_down(slurm, newcomer):
    with slurm.without_controller():
        result = newcomer.json("init", "hpc", exits=1)
    assert result["added"]["jobyard_backend"] == "slurm"
    assert [each["check"] for each in result["findings"] if each["status"] == "failed"] == ["slurm"]
