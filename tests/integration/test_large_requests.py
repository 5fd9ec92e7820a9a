"""A request can be far longer than a command line or a pipe's buffer, as that for the logs of 21,000 points is."""

from support.waiting import eventually


def test_the_logs_of_very_many_points_can_be_chosen(local_user):
    user = local_user
    file = user.job(
        run='echo "ran $A" | tee "$MARKS/ran"; sleep 100',
        matrix={"A": list(range(210)), "B": list(range(100)), "C": [1]},
    )
    user.jobyard("run", file, "--detach")
    try:
        eventually(lambda: user.marked("ran"))
        assert user.jobyard("logs", user.name, "--point", "C=1").stdout == "[A=0,B=0,C=1] ran 0\n"
    finally:
        user.jobyard("cancel", user.name)
