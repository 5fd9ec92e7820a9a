import pytest
from ansible_collections.jobyard.core.plugins.module_utils._operations.payload import runtime_path
from ansible_collections.jobyard.core.plugins.module_utils._runtime.loader import installed_path
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store


@pytest.mark.parametrize("is_in_inventory", [True, False])
@pytest.mark.parametrize("home", [None, "/a b/$(c)", "it's here", "~", "~/a  b", "~root/a", "-n"])
def test_the_loader_looks_for_the_runtime_where_the_store_keeps_it(monkeypatch, tmp_path, home, is_in_inventory):
    monkeypatch.setenv("HOME", str(tmp_path / "my home"))
    monkeypatch.setenv("JOBYARD_HOME", "" if is_in_inventory else home or "")
    given = home if is_in_inventory else None
    assert installed_path("abc", given) == str(runtime_path(Store(given), {"digest": "abc"}))
