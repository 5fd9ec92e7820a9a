"""A newcomer: someone who has an alias in ~/.ssh/config, and no inventory."""

import shlex
import shutil
import tempfile

import yaml

from .user import User


class Newcomer(User):
    def __init__(self, path, cluster, **aliases):
        """Each alias is given with its address. Any other name reaches nothing."""
        super().__init__(path)
        self.default_inventory = self.home / ".config/jobyard/inventory.yml"
        config, ssh = self.home / ".ssh/config", self.home / "bin/ssh"
        for file in (config, ssh):
            file.parent.mkdir()
        hosts = "".join(f"Host {alias}\n  HostName {address}\n" for alias, address in aliases.items())
        others = f"Host * {' '.join(f'!{alias}' for alias in aliases)}\n  ProxyCommand false\n"
        config.write_text(f"Include {cluster.path}/ssh_config\n{hosts}{others}")
        # ssh finds its configuration by the account's home, and not by HOME.
        ssh.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {shlex.quote(str(config))} "$@"\n')
        ssh.chmod(0o755)
        # A socket's path must be short, and this home's is not.
        self._sockets = tempfile.TemporaryDirectory(dir="/tmp")
        (self.home / ".ansible").mkdir()
        (self.home / ".ansible/cp").symlink_to(self._sockets.name)
        self.environment["ANSIBLE_SSH_CONTROL_PATH_DIR"] = self._sockets.name
        self.environment["PATH"] = f"{ssh.parent}:{self.environment['PATH']}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close_connections()
        self._sockets.cleanup()

    def entry(self, host):
        return yaml.safe_load(self.default_inventory.read_text())["all"]["hosts"][host]
