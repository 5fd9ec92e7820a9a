"""The soak's jobs. Their own processes note each start and end, and what they found wrong."""

import random
from typing import Any

from support import gpus
from support.promise import IGNORES_TERM
from support.witness import Witness

from .sites import GPUS_PER_HOST, SECRET_NAME, Site

# The store's layout is the only place where a job can learn the number of its run.
_RUN_NUMBER = '$(basename "${JOB_HOSTFILE%/*}")'
_NOTE_PID = 'echo $$ > "$witness/pid-$RANK"'
_USE_SECRET = f'echo "the secret is ${SECRET_NAME}"; [ -n "${SECRET_NAME}" ] || echo "$start" >> "$witness/broken"'
_EXITS_WITH_0_ON_TERM = "trap 'exit 0' TERM"
_FAILS_UNTIL_RELEASED = '[ -e "$witness/released" ] || [ "$RANK" != $((WORLD_SIZE - 1)) ] || exit 3'


class Job:
    def __init__(self, site: Site, number: int, dice: random.Random) -> None:
        self.name = f"{site.backend}-{number}"
        self.witness = Witness(site.folder / "witnesses" / self.name)
        for folder in (self.witness.path, self.witness.path / "locks"):
            folder.chmod(0o777)  # YARN's containers have an account of their own.
        self.nodes = 2 if dice.random() < 0.2 else 1
        self.retries = dice.choice([0, 1])
        self.seconds = dice.choice([0.2, 1, 3])
        self.has_gpus = site.backend == "host" and number % 3 == 1
        self.has_packages = number % 10 == 0
        self._before = [_NOTE_PID, _USE_SECRET, dice.choice([":", ":", ":", _EXITS_WITH_0_ON_TERM, IGNORES_TERM])]
        self._last_line = _FAILS_UNTIL_RELEASED if dice.random() < 0.1 else ":"
        self._fields: dict[str, Any] = {
            "name": self.name,
            "project": "soak",
            "target": "everywhere",
            "nodes": self.nodes,
            "retry": {"lost": self.retries},
            "if_active": dice.choice(["attach", "queue", "replace"]),
            "env": {"MARKS": str(site.user.marks)},
            "secrets": [SECRET_NAME],
        }
        if self.has_gpus:
            self._fields["resources"] = {"gpus": dice.randint(1, GPUS_PER_HOST)}
            self._before.append(gpus.WITNESS)
        if self.has_packages:
            package = f"library{number}"  # Its own, so that its first submits have to build.
            site.index.add(package, "1.0")
            self._fields["packages"] = [
                f"--index-url http://me:${{{SECRET_NAME}}}@{site.index.address}/simple",
                package,
            ]
            # Death by a signal says nothing about the environment.
            self._before.append(f'python -c "import {package}" || [ $? -ge 128 ] || echo "$start" >> "$witness/broken"')

    def fields(self, version: int = 0) -> dict[str, Any]:
        """The versions differ in their fingerprints."""
        body = f"sleep {self.seconds} # version {version}\n{self._last_line}"
        return self._fields | {"run": self.witness.job(body, label=_RUN_NUMBER, before="\n".join(self._before))}
