import re
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import types
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import FIELDS

ROOT = Path(__file__).parents[4]


def annotations_of(declared):
    return {key: text for base in declared.__mro__ for key, text in getattr(base, "__annotations__", {}).items()}


def documented(page, heading):
    """The keys in the first column of the table under a heading."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return {key for cell in cells for key in re.findall(r"`(\w+)`", cell)}


def test_a_job_declares_exactly_the_fields():
    assert annotations_of(types.Spec).keys() - annotations_of(types.Derived).keys() == FIELDS.keys()
    assert all(key.startswith("_") for key in annotations_of(types.Derived))


def test_a_field_is_always_there_if_it_is_required_or_has_a_default():
    always = {name for name, field in FIELDS.items() if field.required or field.default is not None}
    assert types.Spec.__annotations__.keys() == always


@pytest.mark.parametrize("name", [name for name, field in FIELDS.items() if field.kind.fields])
def test_a_block_declares_exactly_its_fields(name):
    declared = getattr(types, annotations_of(types.Spec)[name])
    assert annotations_of(declared).keys() == FIELDS[name].kind.fields.keys()


def test_the_record_declares_exactly_what_the_manual_documents():
    assert annotations_of(types.Record).keys() == documented("record.md", "Keys")
    assert annotations_of(types.Point).keys() == documented("record.md", "Points") | {"samples"}
    assert annotations_of(types.Usage).keys() == documented("measuring.md", "Usage") | {"host", "timeline"}
    assert set(types.State.__args__) == documented("record.md", "States")
    assert set(types.Reason.__args__) == documented("record.md", "Reasons")


def test_a_declared_dict_is_a_plain_dict():
    receipt = types.Receipt(native_id="7")
    assert (type(receipt), receipt) == (dict, {"native_id": "7"})


def test_mypy_finds_a_misspelt_key_however_it_is_read(tmp_path):
    (tmp_path / "reader.py").write_text(
        "from ansible_collections.jobyard.core.plugins.module_utils._job.types import Outcome, Spec\n"
        "def read(spec: Spec, either: Spec | Outcome) -> object:\n"
        "    right = spec['time'], spec.get('time'), 'time' in spec, either.get('state'), 'state' in either\n"
        "    wrong = spec['a'], spec.get('b'), 'c' in spec, either.get('d'), spec.get('retry', {}).get('e')\n"
        "    return right, wrong\n"
    )
    argv = [sys.executable, "-m", "mypy", str(tmp_path / "reader.py")]
    said = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True).stdout
    assert sorted(re.findall(r'has no key "(\w+)"', said)) == ["a", "b", "c", "d", "e"]
