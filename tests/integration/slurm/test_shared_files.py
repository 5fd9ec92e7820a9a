"""Sharing finished runs' files, as a user whom a read-only file really stops."""

from pathlib import Path

from support.waiting import eventually

SMALL = {"cpus": 1, "memory": "100M"}


def test_points_share_their_files_and_each_can_write_to_its_own_again(login, slurm):
    (login.folder / "code").write_text("shipped\n")
    run = '[ ! -e "$MARKS/write" ] || [ $N = 0 ] || echo $N >> code'
    job = {"workdir": ".", "run": run, "matrix": {"N": [0, 1, 2]}, "resources": SMALL}
    codes = [Path(point["job_dir"], "code") for point in login.run(**job)["points"]]
    eventually(lambda: not slurm.live(login.name))
    assert len({path.stat().st_ino for path in codes}) == 1
    login.mark("write")
    assert login.run(**job, again=True)["state"] == "succeeded"
    assert [path.read_text() for path in codes] == ["shipped\n", "shipped\n1\n", "shipped\n2\n"]


def test_an_arrays_folder_is_shared_only_once_all_its_tasks_have_succeeded(login, slurm):
    (login.folder / "code").write_text("shipped\n")
    (login.folder / "data").write_text("unchanged\n")
    script = """#!/bin/bash
#SBATCH --array=0-1%1
[ $SLURM_ARRAY_TASK_ID = 0 ] || { stat -c %h data >> "$MARKS/links"; echo more >> code; }
"""
    for again in (False, True):
        login.submit_script(script, workdir=".", again=again)
        record = login.wait()
        assert record["state"] == "succeeded"
        eventually(lambda: not slurm.live(login.name))
        assert Path(record["job_dir"], "data").stat().st_nlink == 2
    assert login.marked("links") == ["1", "1"]
    assert Path(record["job_dir"], "code").read_text() == "shipped\nmore\nmore\n"
