"""Acting as the ordinary user whom a cluster has in its own mount namespace."""

import os
import subprocess
import sys
from functools import partial

from ansible_collections.jobyard.core.plugins.plugin_utils._transport.runtime import packed_sources
from clusters import mounts

from .cluster import Cluster
from .forks import in_a_fork
from .target import Target


class ClusterWithUser(Cluster):
    login_node: str
    user, uid = mounts.USER, mounts.UID

    @property
    def namespace(self):
        return self.path / "run/mounts"

    @property
    def user_environment(self):
        """What sshd gives the user, before any profile."""
        names = {"USER": self.user, "LOGNAME": self.user}
        return {
            "HOME": str(self.home(self.login_node)),
            "SHELL": "/bin/bash",
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            **names,
        }

    def run(self, *argv):
        """Run a command as root, and return its output."""
        return self._run([], argv, self.path, os.environ)

    def as_user(self, *argv, cwd=None, env=None):
        """Run a command as the user, by default at home, and return its output. `bash -lc` adds the profile."""
        ids = [f"--setuid={self.uid}", f"--setgid={self.uid}"]
        return self._run(ids, argv, cwd or self.home(self.login_node), self.user_environment | (env or {}))

    def _run(self, ids, argv, cwd, env):
        inside = ["nsenter", f"--mount={self.namespace}", *ids, "env", f"--chdir={cwd}"]
        result = subprocess.run([*inside, *argv], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def become_user(self):
        """Turn this process into one of the user's on the login node, for good."""
        if os.getuid() != self.uid:
            mounts.enter(self.namespace)
            mounts.become_user()
            os.environ.update(self.user_environment)
            os.chdir(self.home(self.login_node))
            sys.executable = "/usr/bin/python3"  # jobyard has the nodes use the Python that it runs on.


class UsersTarget(Target):
    """Each operation is called in a fork that has become the cluster's user."""

    def __init__(self, path, cluster):
        super().__init__(path)
        self.cluster = cluster
        packed_sources()  # Or each fork would pack its own.

    def become_user(self):
        self.cluster.become_user()

    def as_user(self, function):
        def call():
            self.become_user()
            return function()

        return function() if os.getuid() == self.cluster.uid else in_a_fork(call)

    def call(self, operation, host="n1", **request):
        return self.as_user(partial(super().call, operation, host, **request))

    def lead(self, **options):
        return self.as_user(partial(super().lead, **options))
