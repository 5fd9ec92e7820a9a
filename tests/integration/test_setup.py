"""What `setup` does to its shell reaches `run`."""

import pytest

pytest_plugins = ["support.target"]


@pytest.mark.parametrize(
    "ending", ["", "; exit 0", "; trap 'echo bye' EXIT"], ids=["plainly", "by exit", "with a trap"]
)
def test_limits_umask_folder_and_functions_reach_every_rank(target, ending):
    setup = "ulimit -Sn 321; ulimit -c 0; umask 027; mkdir -p 'a b'; cd 'a b'; greet() { echo \"hello $1\"; }"
    record = target.run(
        setup=setup + ending, run='echo $(ulimit -Sn) $(ulimit -Hc) $(umask) "${PWD##*/}" $(greet $RANK)', nodes=2
    )
    assert record["state"] == "succeeded"
    assert [target.output(rank) for rank in "01"] == [b"321 0 0027 a b hello 0\n", b"321 0 0027 a b hello 1\n"]


def test_a_run_that_is_a_list_gets_them_too(target):
    target.variables["jobyard_setup"] = "umask 077"
    target.run(setup="cd /usr", run=["sh", "-c", "echo $(umask) $(pwd)"])
    assert target.output() == b"0077 /usr\n"


def test_outputs_stay_relative_to_the_starting_folder(target):
    record = target.run(setup="mkdir sub; cd sub", run="touch here; echo $JOB_DIR")
    assert (target.home() / record["job_dir"] / "sub/here").exists()


def test_functions_that_no_environment_can_hold_do_no_harm(target):
    setup = (
        "shopt -s extglob; eval 'odd() { case $1 in @(a|b)) :;; esac; }'; eval \"huge() { : $(printf %0200000d 0); }\""
    )
    assert (target.run(setup=setup, run="echo fine")["state"], target.output()) == ("succeeded", b"fine\n")


def test_a_message_of_bash_names_the_line_in_setup(target):
    record = target.run(setup="true\nno-such-command", run="true")
    assert "line 2: no-such-command" in record["log_tail"][-1]
