import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.states import FINAL
from ansible_collections.jobyard.core.plugins.module_utils._operations import control, info
from support.engine import Play
from support.gpus import WITNESS, Gpus, starts
from support.target import until
from support.waiting import eventually


class Yard:
    """The engine over n1 and n2 with four GPUs each, which are the group `pair`, and n3 with none."""

    def __init__(self, target):
        self.target = target
        self.gpus = {host: Gpus(target.path / "gpus" / host, 4) for host in ("n1", "n2")}
        self.variables = {host: {"jobyard_env": gpus.variables} for host, gpus in self.gpus.items()}
        self.variables["n3"] = {"jobyard_env": {"PATH": str(target.folder)}}
        self._leaders = {}

    def play(self):
        play = Play(self.target)
        play.groups["pair"] = ["n1", "n2"]
        for host, variables in self.variables.items():
            play.host(host).variables.update(variables)
        return play

    def job(self, name, gpus=1, target="n1", then=None, **fields):
        """Unless `then` says otherwise, it runs until `finish`."""
        run = WITNESS + (then or until(name))
        return {"name": name, "target": target, "resources": {"gpus": gpus}, "run": run, **fields}

    def submit_all(self, *jobs, **options):
        records = self.play().run(*jobs, **{"wait": False, **options}).records
        self._leaders.update({record["name"]: record["log_host"] for record in records})
        return records

    def submit(self, *arguments, **fields):
        return self.submit_all(self.job(*arguments, **fields))[0]

    def run(self, *arguments, then=":", **fields):
        return self.submit_all(self.job(*arguments, then=then, **fields), wait=True)[0]

    def record(self, name):
        return self.target.call(info.one_job, self._leaders[name], name=name)["record"]

    def until(self, name, **expected):
        return eventually(lambda: (record := self.record(name)).items() >= expected.items() and record)

    def wait(self, name):
        return eventually(lambda: (record := self.record(name))["state"] in FINAL and record)

    def finish(self, *names):
        for name in names:
            self.target.mark(name)

    def cancel(self, name):
        self.target.call(control.cancel, self._leaders[name], name=name, force=False)

    def starts(self, count=0):
        eventually(lambda: len(starts(self.target.marks)) >= count)
        return starts(self.target.marks)


@pytest.fixture
def yard(target):
    return Yard(target)
