import ast
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.registry import BACKENDS, backend_named
from ansible_collections.jobyard.core.plugins.module_utils._job.blocks import BLOCKS
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import describe
from ansible_collections.jobyard.core.plugins.module_utils._job.options import SUBMIT_MODULES
from ansible_collections.jobyard.core.plugins.module_utils._programs.registry import PROGRAMS
from ansible_collections.jobyard.core.plugins.module_utils._runtime.entry_points import entry_point_of

ROOT = Path(__file__).parents[2]
PACKAGE = "ansible_collections.jobyard.core.plugins.module_utils"
DESCRIPTORS = {f"_backends/{name}": each for name, each in BACKENDS.items()}
DESCRIPTORS |= {f"_programs/{name}": each for name, each in PROGRAMS.items()}
NAMES = {*BACKENDS, *PROGRAMS}
# These are also plain words, as in request["host"], so only a comparison counts.
PLAIN_WORDS = {"host", "shell", "script"}
UNCONVERTED = ("main", "_terminal")


def is_shared(path):
    is_in_own_folder = any(f"/{folder}/" in str(path) for folder in DESCRIPTORS)
    return not is_in_own_folder and path.stem not in (*SUBMIT_MODULES, "registry", "types", *UNCONVERTED)


def names_used(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            if node.value.partition(".")[0].lstrip("_") in NAMES - PLAIN_WORDS:
                yield node.value
        elif isinstance(node, ast.Compare) and any(word in ast.unparse(node) for word in ("backend", "program")):
            for side in (node.left, *node.comparators):
                values = getattr(side, "elts", [side])
                yield from (each.value for each in values if getattr(each, "value", None) in tuple(PLAIN_WORDS))
        elif isinstance(node, ast.ImportFrom):
            imported = f"{(node.module or '').replace('.', '/')}/"
            # Hooks and `setup` run under bash too, whatever the program.
            yield from (folder for folder in DESCRIPTORS if f"{folder}/" in imported and folder != "_programs/shell")


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ('site["backend"] == "host"', ["host"]),
        ('backend in ("host", other)', ["host"]),
        ('"singa" in spec', ["singa"]),
        ('key == "slurm.args"', ["slurm.args"]),
        ("from .._backends.yarn import web", ["_backends/yarn"]),
        ('backend.target_folder(request["host"]) != folder', []),
    ],
)
def test_what_counts_as_asking_for_a_name(source, found):
    assert list(names_used(source)) == found


def test_no_shared_code_asks_for_a_back_end_or_program_by_name():
    paths = [path for folder in ("plugins", "python_driver") for path in (ROOT / folder).rglob("*.py")]
    found = {str(path.relative_to(ROOT)): list(names_used(path.read_bytes())) for path in filter(is_shared, paths)}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize("folder", DESCRIPTORS)
def test_what_a_descriptor_names_exists(folder):
    descriptor = DESCRIPTORS[folder]
    assert (ROOT / "plugins/module_utils" / folder / "descriptor.py").exists()
    assert (ROOT / "plugins/plugin_utils" / folder / "controller.py").exists() == descriptor.has_controller_code
    assert not descriptor.module or (ROOT / f"plugins/modules/{descriptor.module}.py").exists()
    for word in descriptor.commands:
        assert entry_point_of(word).__module__.startswith(f"{PACKAGE}.{folder.replace('/', '.')}.")


def test_the_registries_load_only_descriptors():
    script = f"import sys, {PACKAGE}._runtime.entry_points; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    files = {
        name.rpartition(".")[2] for name in loaded if (ROOT / "collections" / f"{name.replace('.', '/')}.py").exists()
    }
    assert files == {"entry_points", "registry", "descriptor", "errors"}


def test_an_unknown_back_end_is_an_error():
    with pytest.raises(InvalidJob, match=r'"pbs" is not a back end of this jobyard, which has host, slurm'):
        backend_named("pbs")


def test_every_key_of_a_block_is_in_the_fingerprint_unless_it_says_otherwise(monkeypatch):
    spec = {"name": "a", "yarn": {"queue": "long"}}
    assert describe(spec, None) == 'name: "a"\n'
    monkeypatch.setitem(BLOCKS, "yarn", BLOCKS["yarn"]._replace(fingerprint_keys=None))
    assert describe(spec, None) == 'name: "a"\nyarn.queue: "long"\n'


@pytest.mark.parametrize(
    ("module", "blocks", "lacks"),
    [
        ("host_job", {"singa", "dml"}, set()),
        ("slurm_submit", {"slurm", "dml"}, set()),
        ("yarn_launch", {"yarn", "dml"}, set()),
        ("paddlecloud_job", {"paddlecloud"}, {"procs", "retry", "matrix", "secrets"}),
        ("singa_job", {"singa"}, {"run", "nodes", "matrix", "parallel", "benchmark"}),
    ],
)
def test_a_module_has_only_the_options_that_take_effect(module, blocks, lacks):
    options = set(SUBMIT_MODULES[module])
    assert options & set(BLOCKS) == blocks
    assert options >= {"name", "env", "time", "wait"} and not options & lacks
