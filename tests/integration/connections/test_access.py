"""A shell and a port go the way that the inventory gives."""

import pytest
from support import access

WAYS = {
    "sudo on a terminal": {"ansible_become_user": "console", "ansible_become_password": "ann-password"},
    "su with a password": {
        "ansible_become_user": "service",
        "ansible_become_method": "su",
        "ansible_become_password": "service-password",
    },
}


@pytest.mark.parametrize("way", ["sudo on a terminal", pytest.param("su with a password", marks=pytest.mark.slow)])
def test_behind_a_jump_host_and_as_another_user(site, way):
    user = site.user
    site.configure_ssh("Host inner.example\nProxyJump 127.0.0.2\nHost *")
    site.set(ansible_become=True, **WAYS[way])
    user.jobyard("run", "-d", user.job(target="inner", run=access.SERVE))
    assert access.run_beside(user, "id", "-un").stdout.decode().strip() == WAYS[way]["ansible_become_user"]
    access.try_pipes(user)
    access.try_terminal(user)
    access.try_dying(user)
    with access.forwarded(user) as (_, address):
        assert access.fetch(f"{address}/hello") == b"hello"
    user.finish()
