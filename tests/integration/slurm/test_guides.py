"""Each guide works as written, on a cluster and without one."""

import re

import pytest
from support.cluster import ROOT
from support.guides import follow, guide, matches
from support.ssh_alias import Newcomer

pytest_plugins = ["support.index"]

VARYING = {
    # How far an attempt gets, and so whether a third is needed.
    "long-training.md": [
        r"warned.*\nAttempt [2-9].*\nstarting.*\n",
        r"(?<=saved at step )\d+|(?<=at step )(?!14)[1-9]\d*",
    ],
    "sweep.md": [r"\b(n1|n2|localhost)(?= exited| *\n)"],
    # The names end in a digest, which decides their order.
    "python-functions.md": [r"(?<=scan-)\S+", r"\b[12](?= succeeded *\n)"],
    "ansible-play.md": [r"fit is (pending|running).*\n"],
}
NO_TARGET = {r"target: hpc\n": "", r" (on|-t) hpc\b": r" \1 localhost"}
# What each guide tells a reader without a cluster to change, and what that changes in the output.
WITHOUT_A_CLUSTER = {
    "first-job.md": {r"(?s)## 2\..*(?=## 3\.)": "", "run -t hpc": "run", **NO_TARGET},
    "long-training.md": NO_TARGET,
    "sweep.md": NO_TARGET,
    "python-functions.md": {r".*  # cluster\n": "", r"\bhpc\b": "localhost"},
    "ansible-play.md": {
        "jobyard_backend: slurm": "ansible_connection: local",
        "auto_silent": "python3",
        "slurm_submit": "host_job",
    },
    "moving.md": {
        r"(?s)```bash.*?```|## 2\..*(?=## 3\.)": "",
        r"Changed since.*\nIt starts.*\n": "",
        r"\(run 2 ": "(run 1 ",
        **NO_TARGET,
    },
}


@pytest.mark.cluster(HIDDEN="0")  # Its user has a home in which nothing has run.
@pytest.mark.parametrize("page", WITHOUT_A_CLUSTER)
def test_on_slurm(slurm, index, tmp_path, page):
    index.add_numpy()
    index.become_default(slurm.home("slurm"))
    with Newcomer(tmp_path / "laptop", slurm, hpc="127.0.0.2") as reader:
        if "steps 1 and 2 of [Your first job]" in guide(page):
            reader.jobyard("init", "hpc")
        follow(reader, guide(page), VARYING.get(page, []))


@pytest.mark.parametrize("page", WITHOUT_A_CLUSTER)
def test_without_a_cluster(local_user, index, page):
    index.add_numpy()
    index.become_default(local_user.home)
    text = guide(page)
    for old, new in WITHOUT_A_CLUSTER[page].items():
        text = re.sub(old, new, text)
    follow(local_user, text, VARYING.get(page, []))


def test_no_guide_is_left_out():
    assert sorted(WITHOUT_A_CLUSTER) == sorted(path.name for path in (ROOT / "docs/guides").iterdir())


@pytest.mark.parametrize(
    ("printed", "is_as_shown"),
    [
        ("loss 0.5\ndone in 12.0s.\n", True),
        ("loss 0.5\nmore\nlines\ndone in 1.0s.\n", True),
        ("loss 0.6\ndone in 1.0s.\n", False),
        ("loss 0.5\n", False),
        ("Warning\nloss 0.5\ndone in 1.0s.\n", False),
    ],
)
def test_output_may_differ_only_in_what_varies_or_is_left_out(printed, is_as_shown):
    assert matches("loss 0.5\n…\ndone in 1.0s.\n", printed) == is_as_shown
