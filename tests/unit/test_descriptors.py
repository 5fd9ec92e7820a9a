import ast
import re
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
# These are also plain words, as in request["host"], so they count only where something is told apart by them.
PLAIN_WORDS = {"host", "shell", "script"}
NAME_AS_KEY = re.compile(rf"(jobyard)?_?({'|'.join(NAMES - PLAIN_WORDS)})([-_./]\S*)?")
TABLES = ("BACKENDS", "PROGRAMS", "BLOCKS", "backend_named")
# They list or declare every back end and program, and decide nothing.
LISTS = ("module_utils/_backends/registry.py", "module_utils/_programs/registry.py", "module_utils/_job/types.py")


def is_shared(path):
    is_in_own_folder = any(f"/{folder}/" in str(path) for folder in DESCRIPTORS)
    is_own_module = path.parent.name in ("action", "modules") and path.stem in SUBMIT_MODULES
    return not (is_in_own_folder or is_own_module or str(path).endswith(LISTS))


def told_apart_by(node):
    """The expressions whose value decides what the node does."""
    if isinstance(node, ast.Compare):
        is_of_a_key = isinstance(node.ops[0], ast.In | ast.NotIn) and isinstance(node.left, ast.Constant)
        is_of_a_log = ast.unparse(node.left) == "source"  # One of a log's sources is called "script".
        if not is_of_a_log and (not is_of_a_key or "backend" in ast.unparse(node).lower()):
            return [node.left, *node.comparators]
    elif isinstance(node, ast.MatchValue):
        return [node.value]
    elif isinstance(node, ast.Subscript):
        if ast.unparse(node.value) in TABLES:
            return [node.slice]
        return getattr(node.value, "keys", [])  # A table that is written out on the spot.
    elif isinstance(node, ast.Call):
        called = ast.unparse(node.func)
        if called.removesuffix(".get") in TABLES or called.endswith((".startswith", ".endswith")):
            return node.args
    return []


def imported_by(node):
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [f"{getattr(node, 'module', '')}.{each.name}.".replace(".", "/") for each in node.names]
    return []


def names_used(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and NAME_AS_KEY.fullmatch(str(node.value)):
            yield node.value
        for each in (each for side in told_apart_by(node) for each in getattr(side, "elts", [side])):
            if isinstance(each, ast.Constant) and str(each.value).rstrip("-") in PLAIN_WORDS:
                yield each.value
            elif isinstance(node, ast.Compare) and isinstance(each, ast.Name) and each.id == "DEFAULT_BACKEND":
                yield each.id
        # Hooks and `setup` run under bash too, whatever the program.
        imported = [path for path in imported_by(node) if "_programs/shell/command_line/" not in path]
        yield from (folder for folder in DESCRIPTORS if any(f"{folder}/" in path for path in imported))


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ('site["backend"] == "host"', ["host"]),
        ('kind != "host"', ["host"]),
        ('backend in ("host", other)', ["host"]),
        ("kind == DEFAULT_BACKEND", ["DEFAULT_BACKEND"]),
        ('match kind:\n case "shell": pass', ["shell"]),
        ('BACKENDS["host"]', ["host"]),
        ('backend_named("host")', ["host"]),
        ('{"host": 1}[kind]', ["host"]),
        ('folder.startswith("host-")', ["host-"]),
        ('f"slurm-{cluster}"', ["slurm-"]),
        ('variable("jobyard_yarn")', ["jobyard_yarn"]),
        ('"singa" in spec', ["singa"]),
        ('key == "slurm.args"', ["slurm.args"]),
        ("from .._backends.yarn import web", ["_backends/yarn"]),
        ("from .._backends import yarn", ["_backends/yarn"]),
        ("from .._programs.shell.descriptor import Shell", ["_programs/shell"]),
        ("from .._programs.shell import command_line", []),
        ('"host" in request', []),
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
    with pytest.raises(InvalidJob, match=r'"nowhere" is not a back end of this jobyard, which has host, slurm'):
        backend_named("nowhere")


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
