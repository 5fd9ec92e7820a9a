import os
import sys

import pytest
from support.index import index  # noqa: F401
from support.packages import Site
from support.target import target  # noqa: F401


@pytest.fixture
def site(target, index, monkeypatch):  # noqa: F811
    """Hosts that have uv, and whose inventory names the index."""
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "UV_", "XDG_", "CONDA", "MAMBA"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(target.path))
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    for name, value in index.walled_in.items():
        monkeypatch.setenv(name, value)
    target.variables["jobyard_env"] = {"PIP_INDEX_URL": index.url}
    return Site(target)
