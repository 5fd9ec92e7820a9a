from functools import partial


def warn_when_up(login, count, script=None, **fields):
    """Submit a job, and bring its checkpoint warning forward once `count` processes have marked `up`.

    At a fixed time, the warning could come before their handlers are there.
    """
    submit = partial(login.submit_script, script) if script else login.submit
    submit(time="10m", checkpoint={"before": "1s", "signal": "USR1"}, **fields)
    login.await_marks("up", count)
    submit(time="10m", checkpoint={"before": "9m59s", "signal": "USR1"}, **fields)
