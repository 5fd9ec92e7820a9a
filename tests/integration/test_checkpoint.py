import pytest
from support.target import ending

pytest_plugins = ["support.target"]

# The warning comes two seconds in, and the limit never.
WARNED = {"time": "10m", "checkpoint": {"before": "9m58s", "signal": "USR1"}}
SAVER = """
trap 'echo saved; [ -z "$1" ] || touch "$JOB_DONE_FILE"; exit 0' USR1
while :; do sleep 0.1; done
"""


@pytest.fixture(autouse=True)
def saver(target):
    (target.marks / "saver").write_text(SAVER)
    (target.marks / "traps").write_text("trap 'echo saved' USR1\n")


@pytest.mark.parametrize(
    "run",
    [
        """sh -c 'sh "$MARKS/saver"; :' | cat; echo outlived""",
        """trap 'rm -f scratch' EXIT; sh "$MARKS/saver"; echo outlived""",
        """trap 'rm -f scratch' EXIT; sh "$MARKS/saver" "" --stop-on USR1; echo outlived""",
        """trap 'rm -f scratch' EXIT; trap 'echo saved' usr1; sleep 600 & wait || echo outlived""",
        """trap 'rm -f scratch' EXIT; source "$MARKS/traps"; sleep 600 & wait || echo outlived""",
        """echo 'trap : EXIT; . "$(dirname "$0")/traps"; sleep 600 & wait || echo outlived' > "$MARKS/main"
        bash "$MARKS/main" || exit""",
    ],
    ids=["nested shells", "an exit trap", "the signal's name", "its own trap", "a sourced trap", "beside the script"],
)
def test_the_warning_reaches_a_handler_and_spares_the_shells_around_it(target, run):
    record = target.run(time="20s", checkpoint={"before": "18s", "signal": "USR1"}, run=run)
    assert target.output() == b"saved\noutlived\n"
    assert ending(record) == ("failed", "timeout", 0)


def test_the_warning_kills_nothing_that_does_not_handle_it(target):
    run = 'sleep 600 & sh "$MARKS/saver" done; sleep 0.3; kill $!; wait $! || echo "ended by $(kill -l $?)"'
    assert target.run(**WARNED, run=run)["state"] == "succeeded"
    assert target.output().endswith(b"ended by TERM\n")


def test_a_warning_by_int_spares_the_shells_too(target):
    (target.marks / "saver").write_text(SAVER.replace("USR1", "INT"))
    run = """sh -c 'sh "$MARKS/saver" done; echo inner'; echo outer"""
    record = target.run(time="10m", checkpoint={"before": "9m58s", "signal": "INT"}, run=run)
    assert (record["state"], target.output()) == ("succeeded", b"saved\ninner\nouter\n")


def test_an_unfinished_attempt_is_followed_by_one_that_creates_the_done_file(target):
    record = target.run(**WARNED, retry={"timeout": 3}, run='sh "$MARKS/saver" $([ $JOB_ATTEMPT = 1 ] || echo done)')
    assert [attempt["reason"] for attempt in record["attempts"]] == ["timeout", None]
    assert record["state"] == "succeeded"


def test_a_done_file_on_any_node_counts(target):
    assert target.run(**WARNED, nodes=2, run='sh "$MARKS/saver" ${RANK#0}')["state"] == "succeeded"


def test_without_a_signal_the_warning_still_makes_an_attempt_unfinished(target):
    record = target.run(time="10m", checkpoint={"before": "9m59s"}, run="trap 'echo signalled' USR1; sleep 3")
    assert (ending(record), target.output()) == (("failed", "timeout", 0), b"")


def test_an_attempt_that_ends_before_the_warning_needs_no_done_file(target):
    assert target.run(time="10m", checkpoint={"before": "1m"}, run="true")["state"] == "succeeded"


def test_after_the_warning_a_failing_rank_leaves_the_others_until_the_limit(target):
    run = """
        trap 'warned=1' USR1
        until [ "$warned" ]; do sleep 0.1; done
        [ "$RANK" = 0 ] || exit 1
        sleep 1; echo saved; sleep 600
    """
    record = target.run(nodes=2, time="6s", checkpoint={"before": "4s", "signal": "USR1"}, run=run)
    assert (record["reason"], record["message"]) == ("timeout", "reached its time limit of 6s")
    assert target.output("0") == b"saved\n"


def test_the_log_says_when_nobody_handles_the_warning(target):
    assert target.run(**WARNED, run="sleep 4")["reason"] == "timeout"
    assert target.output("jobyard") == b"No process handles USR1, so the checkpoint warning went unheard.\n"
