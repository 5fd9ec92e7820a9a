"""What meta/ tells Ansible and ansible-builder."""

import ast
import sys
import tomllib

import yaml
from support.cluster import ROOT

MODULES = {path.stem for path in (ROOT / "plugins/modules").glob("[!_]*.py")}
COMES_WITH_ANSIBLE = {"ansible", "cryptography", "jinja2", "packaging", "yaml"}


def test_module_defaults_reach_every_module_through_its_group(local_user):
    submits = sorted(MODULES - {"job_info", "job_control"})
    defaults = {"group/jobyard.core.all": {"name": "a b"}, "group/jobyard.core.submit": {"name": "a", "procs": "many"}}
    tasks = [
        {f"jobyard.core.{name}": {}, "module_defaults": {group: defaults[group]}, "ignore_errors": True}
        for group, names in zip(defaults, (MODULES, submits), strict=True)
        for name in names
    ]
    said = local_user.play([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]).stdout
    refusals = [line for line in said.splitlines() if line.startswith("fatal:")]
    assert ["is not a job name" in line for line in refusals] == [True] * len(MODULES) + [False] * len(submits)
    assert all("procs: expected a whole number" in line for line in refusals[len(MODULES) :])


def test_ansible_builder_finds_what_the_plugins_need(local_user):
    found = yaml.safe_load(local_user.call("ansible-builder", "introspect", ROOT / "collections").stdout)
    system, python = ([line.partition("  #")[0] for line in found[kind]] for kind in ("system", "python"))
    assert system == ["git-core [platform:rpm]", "git [platform:dpkg]"]
    assert [line.partition(">")[0] for line in python] == ["protobuf", "uv"]
    assert set(python) < set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    nodes = [node for path in (ROOT / "plugins").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    known = sys.stdlib_module_names | COMES_WITH_ANSIBLE
    assert {name for name in names if name.partition(".")[0] not in known} == {"google.protobuf"}
