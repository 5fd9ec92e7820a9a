"""A connection that is not ssh. As with docker's or chroot's, each command is a process that enters the target."""

import os
import shutil
import subprocess

from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: container
short_description: Enter a test cluster's namespace as ann
extends_documentation_fragment: [connection_pipelining]
options:
  cluster: {description: The cluster's folder., vars: [{name: container_cluster}]}
  has_stdin: {description: Whether a command can be given input., type: bool, vars: [{name: container_has_stdin}]}
"""


class Connection(ConnectionBase):
    transport = "container"

    @property
    def has_pipelining(self):
        return self.get_option("has_stdin")

    def _connect(self):
        self._connected = True
        return self

    def exec_command(self, cmd, in_data=None, sudoable=True):
        assert self.has_pipelining or not in_data
        enter = ["nsenter", f"--mount={self.get_option('cluster')}/run/mounts"]
        as_ann = ["setpriv", "--reuid=ann", "--regid=ann", "--init-groups", "--reset-env"]
        done = subprocess.run([*enter, *as_ann, "/bin/sh", "-c", cmd], input=in_data or b"", capture_output=True)
        return done.returncode, done.stdout, done.stderr

    def put_file(self, in_path, out_path):
        shutil.copyfile(in_path, out_path)
        owner = os.stat(os.path.dirname(out_path))
        os.chown(out_path, owner.st_uid, owner.st_gid)

    def fetch_file(self, in_path, out_path):
        shutil.copyfile(in_path, out_path)

    def close(self):
        self._connected = False
