import importlib
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.standard.descriptor import StandardDescriptor
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine.options import GridEngineBlock
from ansible_collections.jobyard.core.plugins.module_utils._backends.registry import BACKENDS
from ansible_collections.jobyard.core.plugins.module_utils._job import messages, types
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import FIELDS
from ansible_collections.jobyard.core.plugins.module_utils._job.options import (
    CONTROL_OPTIONS,
    INFO_OPTIONS,
    SUBMIT_OPTIONS,
)
from ansible_collections.jobyard.core.plugins.plugin_utils._engine import options
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.site import SITE_VARIABLES

ROOT = Path(__file__).parents[4]
# Their blocks are read through `block_in`, and are declared in their own folders if at all.
SCHEDULERS = {name for name, backend in BACKENDS.items() if isinstance(backend, StandardDescriptor)}


def annotations_of(declared):
    return {key: text for base in declared.__mro__ for key, text in getattr(base, "__annotations__", {}).items()}


def documented(page, heading):
    """The keys in the first column of the table under a heading."""
    section = (ROOT / "docs/reference" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return {key for cell in cells for key in re.findall(r"`(\w+)`", cell)}


def test_a_job_declares_exactly_the_fields():
    assert annotations_of(types.Spec).keys() - annotations_of(types.Derived).keys() == FIELDS.keys() - SCHEDULERS
    assert all(key.startswith("_") for key in annotations_of(types.Derived))


def test_a_field_is_always_there_if_it_is_required_or_has_a_default():
    always = {name for name, field in FIELDS.items() if field.required or field.default is not None}
    assert types.Spec.__annotations__.keys() == always


@pytest.mark.parametrize(
    "name", [name for name, field in FIELDS.items() if field.kind.fields and name not in SCHEDULERS]
)
def test_a_block_declares_exactly_its_fields(name):
    declared = getattr(types, annotations_of(types.Spec)[name])
    assert annotations_of(declared).keys() == FIELDS[name].kind.fields.keys()


def test_grid_engines_block_declares_exactly_its_fields():
    assert annotations_of(GridEngineBlock).keys() == FIELDS["gridengine"].kind.fields.keys()


def test_the_record_declares_exactly_what_the_manual_documents():
    assert annotations_of(types.Record).keys() == documented("record.md", "Keys")
    assert annotations_of(types.Point).keys() == documented("record.md", "Points") | {"samples"}
    assert annotations_of(types.Usage).keys() == documented("measuring.md", "Usage") | {"host", "timeline"}
    assert set(types.State.__args__) == documented("record.md", "States")
    assert set(types.Reason.__args__) == documented("record.md", "Reasons")


def test_a_declared_dict_is_a_plain_dict():
    receipt = types.Receipt(native_id="7")
    assert (type(receipt), receipt) == (dict, {"native_id": "7"})


def test_a_site_declares_exactly_the_inventorys_variables():
    learnt = {"login", "scheduler_variables", "slurm_settings"}
    assert {
        f"jobyard_{key}" for key in (annotations_of(types.Site).keys() - learnt) | SCHEDULERS
    } == SITE_VARIABLES.keys()


@pytest.mark.parametrize(
    ("declared", "fields"),
    [
        (options.SubmitOptions, SUBMIT_OPTIONS),
        (options.InfoOptions, INFO_OPTIONS),
        (options.ControlOptions, CONTROL_OPTIONS),
    ],
)
def test_a_verb_declares_exactly_its_options(declared, fields):
    hints = typing.get_type_hints(declared, include_extras=True)
    assert hints.keys() == fields.keys()
    always = {name for name, field in fields.items() if field.required or field.default is not None}
    assert {name for name, hint in hints.items() if typing.get_origin(hint) is not typing.NotRequired} == always


@pytest.mark.parametrize("name", messages.OPERATIONS)
def test_an_operation_is_carried_out_with_the_types_that_it_is_asked_with(name):
    """The runtime finds the function by its name, which mypy cannot follow."""
    file = importlib.import_module(f"...{messages.OPERATIONS[name].file}", messages.__name__)
    signature = getattr(file, name).__annotations__
    assert messages.__annotations__[name.upper()] == f"Operation[{signature['request']}, {signature['return']}]"


USES = """
from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.standard.descriptor import StandardDescriptor
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine.options import GridEngineBlock
from ansible_collections.jobyard.core.plugins.module_utils._backends.registry import BACKENDS
from ansible_collections.jobyard.core.plugins.module_utils._job import messages
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Intent, Outcome, Record, Site, Spec
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.host import Host

def read(spec: Spec, either: Spec | Outcome, site: Site, intent: Intent, outcome: Outcome, record: Record) -> None:
    print(spec["time"], spec.get("time"), "time" in spec, either.get("state"), "state" in either)
    print(spec["tme"])  # wrong
    print(spec.get("tme"))  # wrong
    print("tme" in spec)  # wrong
    print(either.get("stat"))  # wrong
    print(spec.get("retry", {}).get("lst"))  # wrong
    print(site.get("home"), intent["site"]["timeouts"]["stop"], record["points"][0]["state"])
    print(site.get("hom"))  # wrong
    print(intent["site"]["timeouts"]["stp"])  # wrong
    print(intent.get("task"))  # wrong
    print(record["points"][0]["stat"])  # wrong
    outcome["forced"] = True
    outcome["force"] = True  # wrong

def ask(host: Host) -> None:
    print(host.ask(messages.DIGESTS, messages.DigestsRequest(paths=[]))["digests"])
    host.ask(messages.DIGESTS, messages.DigestsRequest(path=[]))  # wrong
    host.ask(messages.DIGESTS, {"path": []})  # wrong
    host.ask(messages.DIGESTS, messages.JobRequest(name="a"))  # wrong
    print(host.ask(messages.DIGESTS, messages.DigestsRequest(paths=[]))["digest"])  # wrong
    print(host.ask_each(messages.LOOK, {"a": messages.JobRequest(name="a")})["a"].get("sigthing"))  # wrong

def answer(request: messages.DigestsRequest) -> messages.DigestsReply:
    print(request["paths"], request["host"])
    print(request.get("path"))  # wrong
    return {"digest": []}  # wrong
"""


def test_mypy_finds_a_misspelt_key_however_it_is_used(tmp_path):
    (tmp_path / "uses.py").write_text(USES)
    argv = [sys.executable, "-m", "mypy", str(tmp_path / "uses.py")]
    said = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(USES.splitlines(), start=1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"uses.py:(\d+): error", said))) == wrong, said
