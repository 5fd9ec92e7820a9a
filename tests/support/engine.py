"""The engine without Ansible. Its requests are answered in this process, by the hosts of a `Target`."""

import pickle
import threading

from ansible_collections.jobyard.core.plugins.plugin_utils._engine.calls import prepare
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.host import Host
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.report import Report

from .target import ADDRESSES, respond


class Variables(dict):
    @property
    def names(self):
        return list(self)

    def check_numbers(self):
        pass


class Play:
    """It is its own link to every host. A test replaces `deliver` in order to inject a fault."""

    idle = dropped_out = frozenset()
    is_serial = has_become = False
    is_caller = True
    group = None
    environment_names = ()

    def __init__(self, target):
        self.hosts = list(ADDRESSES)
        self.groups = {"all": self.hosts}
        self.scratch = str(target.path)
        self.requests = []
        self._target = target
        self._lock = threading.Lock()
        self._hosts = {name: Host(name, self._variables(name), lambda _: self) for name in self.hosts}

    def _variables(self, host):
        return Variables(
            self._target.variables, jobyard_home=str(self._target.home(host)), ansible_host=ADDRESSES[host]
        )

    def host(self, name):
        return self._hosts[name]

    def request(self, message, deadline=None, raise_if_abandoned=None):
        with self._lock:
            self.requests.append((message["host"], message["operation"]))
            number = len(self.requests)
        return self.deliver(number, lambda: respond(pickle.loads(pickle.dumps(message))))

    def deliver(self, number, answer):
        return answer()

    def render(self, template):
        return template

    def run(self, *jobs, **options):
        request = {"verb": "run", "folder": str(self._target.folder), "check": False, "target": None}
        return prepare({**request, "options": options, "jobs": {"items": jobs, "is_one": False}}, self)(Report())

    def retry(self, host):
        request = {"verb": "control", "folder": str(self._target.folder), "check": False, "target": host}
        return prepare({**request, "options": {"operation": "retry"}, "name": self._target.name}, self)(Report())
