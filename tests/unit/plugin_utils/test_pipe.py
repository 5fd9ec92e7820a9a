"""The controller's end of a pipe."""

import os

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import NoConnection
from ansible_collections.jobyard.core.plugins.plugin_utils._transport import pipe
from ansible_collections.jobyard.core.plugins.plugin_utils._transport.process import Process


class MuteHost:
    seconds_asking = 0

    def connect(self, closing, suspects_master):
        return Process(["sh", "-c", "cat >/dev/null"], os.environ), b""


def test_a_request_without_a_deadline_of_its_own_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr(pipe, "LONGEST_REQUEST", 0.1)
    connection = pipe.Pipe("mute", MuteHost(), suspects_master=False)
    with pytest.raises(NoConnection, match="mute has not answered in time"):
        connection.request({}, None)
    connection.close()
