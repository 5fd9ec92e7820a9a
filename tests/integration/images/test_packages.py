"""`packages` with `image`."""

import functools
import sys
from pathlib import Path

import pytest
from jobyard import Executor
from support import images
from support.access import run_beside
from support.cluster import ROOT, needs_isolation
from support.packages import point_at
from support.slurm import give
from support.user import BIN, User

WHERE = "python -c 'import of_image, sys; print(sys.base_prefix)'"


@functools.cache
def python_layers():
    """Debian's Python under /opt/tool, where no host has one, with a package of the image's own."""
    python = Path("/usr/bin/python3").resolve()
    library = Path("/usr/lib", python.name)
    modules = [path for path in library.rglob("*") if path.suffix in (".py", ".so") and path.is_file()]
    files = {f"opt/tool/{path.relative_to('/usr')}": path.read_bytes() for path in modules if "test" not in path.parts}
    files |= {"opt/tool/bin/python3": python.read_bytes(), "opt/tool/lib/python3/dist-packages/of_image.py": b""}
    needing = [python, *library.glob("lib-dynload/_ctypes.*"), BIN / "uv"]
    return [images.layer_of_libraries(*needing), images.layer_of(files)]


@pytest.mark.parametrize("runtime", ["apptainer", pytest.param("podman", marks=pytest.mark.slow)])
def test_packages_are_built_inside_the_image_on_its_python(cluster, runtime, index, tmp_path):
    needs_isolation()
    give(tmp_path)
    images.push(images.registry_of(cluster), "python:1", layers=python_layers())
    user = User(tmp_path / "laptop", cluster.inventory)
    # The index is named in the user's uv.toml, which the container does not see by itself.
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv/uv.toml").write_text(f'index-url = "{index.url}"\n')
    path = f"/usr/bin:/bin:{(ROOT / '.build/containers/apptainer/bin').resolve()}"
    variables = {"PATH": path, "XDG_CONFIG_HOME": str(tmp_path), "PIP_INDEX_URL": "", "HTTPS_PROXY": ""}
    point_at(user, index, tmp_path / "store", "slurm", **variables)
    image = f"docker://{images.registry_of(cluster)}/python:1"
    job = user.job(target="slurm", image=image, packages=["alpha"], run=f"alpha; {WHERE}")
    try:
        shown = user.jobyard("run", job, "-e", f'{{"jobyard_container": {{"runtime": "{runtime}"}}}}')
        assert (shown.stdout, "controller:" in shown.stderr) == ("alpha 1.0\n/opt/tool\n", False)
        assert run_beside(user, "sh", "-c", f"alpha; {WHERE}").stdout == b"alpha 1.0\n/opt/tool\n"
        chosen = {"jobyard_container": {"runtime": runtime}}
        with Executor(user.inventories, extra_vars=chosen, target="slurm", image=image, packages=["alpha"]) as pool:
            future = pool.submit(lambda: (__import__("alpha").__name__, sys.base_prefix))
        assert future.result() == ("alpha", "/opt/tool")
    finally:
        user.close_connections()
