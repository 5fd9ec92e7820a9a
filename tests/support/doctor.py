import json

from ansible_collections.jobyard.core.plugins.plugin_utils._engine.doctor.trial_job import request

from .target import respond


def diagnosis(user, *arguments, exits, **variables):
    """Run the doctor with these variables for all hosts, and return its findings by host and check."""
    findings = user.json("doctor", *arguments, "-e", json.dumps(variables), exits=exits)
    assert all(bool(each["mend"]) == (each["status"] in ("warning", "failed")) for each in findings)
    return {(each["host"], each["check"]): each for each in findings}


def trial_job(target, timeout=240, **variables):
    """The check `job` alone, without Ansible, on a `Target` whose inventory has these variables too."""
    before = target.variables
    target.variables = before | variables
    site = target.site()
    sent = request(site, "n1", "127.0.0.2", target.variables.get, timeout)
    sent |= {
        "operation": "run_trial",
        "check": False,
        "host": "n1",
        "site": site,
        "backend": site["backend"],
    }
    target.variables = before
    return target.as_user(lambda: respond(sent))["finding"]


def traces(folder):
    """What the doctor's jobs have left below a folder."""
    return list(folder.rglob("jobyard-doctor*"))


def verdicts(findings):
    return {finding["check"]: finding["status"] for finding in findings}


def program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)
    return str(path)
