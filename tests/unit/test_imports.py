import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UTILS = "plugins.module_utils"
# Any layer but the lowest may ask the descriptors. tests/unit/test_descriptors.py keeps it from asking for a name.
KINDS = ("_backends", "_programs", "_environments")
DESCRIPTORS = [f"{layer}.{file}" for layer in KINDS for file in ("registry", "descriptor")]
BASE = ["_job", "_machine", "_store", "_programs", "_environments"]
MAY_IMPORT = {
    "_job": [*DESCRIPTORS, "_store.store"],
    "_machine": ["_job"],
    "_store": ["_job", "_machine", *DESCRIPTORS],
    "_programs": [*BASE, "_backends.registry", "_operations.payload"],
    "_environments": [*BASE, *DESCRIPTORS, "_doctor.findings"],
    "_supervisor": BASE,
    "_operations": [*BASE, "_backends.base", *DESCRIPTORS],
    "_doctor": [*BASE, "_backends.base", *DESCRIPTORS, "_operations"],
    "_access": [*BASE, "_backends.base", "_operations.payload", "_supervisor", "_runtime.frames"],
    "_backends": [*BASE, "_operations", "_supervisor", "_doctor"],
    "_runtime": [*BASE, "_backends.base", *DESCRIPTORS, "_operations", "_doctor.steps"],
}


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


TREES = {
    name_of(path): ast.parse(path.read_bytes())
    for folder in ("plugins", "python_driver")
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """The full names of all that a module imports, also inside functions."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = module.split(".")[: -node.level] if node.level else []
            source = ".".join([*parts, *filter(None, [node.module])])
            yield from (f"{source}.{alias.name}" if source not in TREES else source for alias in node.names)


def under(package):
    modules = [module for module in TREES if module.startswith(package + ".")]
    assert modules
    return modules


def is_allowed(name, *packages):
    return name.partition(".")[0] in sys.stdlib_module_names or f"{name}.".startswith(
        tuple(f"{each}." for each in packages)
    )


def test_every_layer_has_a_rule():
    assert {module.split(".")[2] for module in under(UTILS)} == set(MAY_IMPORT)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_run_one_way_and_reach_only_the_standard_library(layer):
    allowed = [f"{UTILS}.{each}" for each in (layer, *MAY_IMPORT[layer])]
    pairs = [(module, name) for module in under(f"{UTILS}.{layer}") for name in imports(module)]
    assert [(module, name) for module, name in pairs if not is_allowed(name, *allowed)] == []


def test_modules_are_documentation_only():
    assert {name for module in under("plugins.modules") for name in imports(module)} == {"__future__.annotations"}


def test_the_engine_imports_neither_ansible_nor_the_transport():
    pairs = [(module, name) for module in under("plugins.plugin_utils._engine") for name in imports(module)]
    assert [pair for pair in pairs if pair[1].startswith(("ansible", "plugins.plugin_utils._transport"))] == []


def test_one_file_imports_ansible_runner():
    users = [module for module in TREES if any(name.startswith("ansible_runner") for name in imports(module))]
    assert users == ["python_driver._ansible"]


def defined_in(module):
    """The methods and attributes of a file's classes, and of their bases in the project."""
    nodes = list(ast.walk(TREES[module]))
    stored = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    own = {node.attr for node in stored if ast.unparse(node.value) == "self"}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    bases = {ast.unparse(base) for node in nodes if isinstance(node, ast.ClassDef) for base in node.bases}
    for other in TREES.keys() & imports(module):
        if any(isinstance(node, ast.ClassDef) and node.name in bases for node in TREES[other].body):
            own |= defined_in(other)
    return own


def foreign_underscores(module):
    """Underscore attributes that a file uses and does not define, and underscore imports from Ansible."""
    nodes = ast.walk(TREES[module])
    attributes = [node for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "os"]
    own = defined_in(module)
    used = {node.attr for node in attributes if node.attr.startswith("_") and not node.attr.endswith("__")}
    private_imports = {name for name in imports(module) if name.startswith("ansible.") and "._" in name}
    return used - own - {"_replace", "_asdict"} | private_imports


def test_only_the_transport_touches_ansibles_underscore_names():
    found = {
        module: names
        for module in [*under("plugins"), *under("python_driver")]
        if (names := foreign_underscores(module))
    }
    assert "_low_level_execute_command" in found["plugins.plugin_utils._transport.plugins"]
    found = {
        module: names for module, names in found.items() if not module.startswith("plugins.plugin_utils._transport.")
    }
    # Ansible hands a lookup these two objects, and has no other name for them.
    assert found.pop("plugins.lookup.targets", set()) <= {"_loader", "_templar"}
    assert found == {}
