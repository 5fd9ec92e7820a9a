"""Plays and tasks, for `User.play`."""


def play(hosts, *tasks, **keywords):
    return {"hosts": hosts, "gather_facts": False, **keywords, "tasks": list(tasks)}


def host_job(user, **fields):
    return {"jobyard.core.host_job": {"name": user.name, "env": {"MARKS": str(user.marks)}, **fields}}


def control(user, operation, **options):
    return {"jobyard.core.job_control": {"name": user.name, "operation": operation, **options}}


def expect(*conditions):
    return {"ansible.builtin.assert": {"that": list(conditions)}}
