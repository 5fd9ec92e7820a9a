"""The fingerprint: a digest of what a job computes. Where it runs, and with which limits, is left out."""

from __future__ import annotations

import difflib
import hashlib
import json

from .._environments.registry import environments_of
from .._programs.registry import program_of
from .blocks import BLOCKS, block_in
from .fields import FIELDS
from .matrix import Matrix, is_sweep
from .types import Spec

# The snapshot's digest stands for these, so that a project can move to another folder or controller.
_SHIPPING = ("workdir", "include")


def _computed(spec: Spec, snapshot: str | None) -> dict[str, object]:
    # Defaults are left out, so that a field added by a later release changes no fingerprint.
    computed: dict[str, object] = {
        key: value
        for key, value in spec.items()
        if key in FIELDS
        and key not in _SHIPPING
        and FIELDS[key].in_fingerprint
        and value
        and value != FIELDS[key].default
    }
    if "secrets" in computed:
        computed["secrets"] = sorted(set(spec["secrets"]))
    if computed.get("nodes") == 1 and not program_of(spec).has_own_node_count:
        del computed["nodes"]
    if computed.get("procs") == 1 and spec.get("framework") != "lightning":  # Without procs it starts its own ranks.
        del computed["procs"]
    if "after" in computed:
        bound = spec.get("_after", {})
        computed["after"] = {name: bound[name]["key"] if name in bound else None for name in spec["after"]}
    if "matrix" in computed:
        computed["matrix"] = Matrix(spec["matrix"]).in_any_order()
    for environment in environments_of(spec):
        computed = {key: value for key, value in computed.items() if key not in environment.fields()}
        computed.update(environment.identity(spec))
    for name, block in BLOCKS.items():
        for key, value in block_in(spec, name).items():
            if block.fingerprint_keys is None or key in block.fingerprint_keys:
                computed[f"{name}.{key}"] = value
    for field, text in spec.get("_files", {}).items():
        computed[field] = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
    if "_packaged" in spec:
        computed["packaged"] = spec["_packaged"]
    if snapshot:
        computed["files in workdir"] = contents_of(snapshot)
    return computed


def contents_of(snapshot: str) -> str:
    """A snapshot's digest, less the end that stands for which of its files are private."""
    return snapshot.partition("-")[0]


def former_digest(spec: Spec) -> str | None:
    """The digest that the first release, which shipped by other rules, gave to the same workdir, if it differs."""
    return spec["_shipped"].get("former_digest") if "_shipped" in spec else None


def fingerprint(spec: Spec, snapshot: str | None) -> str:
    return hashlib.sha256(json.dumps(_computed(spec, snapshot), sort_keys=True).encode()).hexdigest()


def base_fingerprint_of(spec: Spec, snapshot: str | None) -> str:
    """What the runs of a sweep have in common whichever points they have. For any other job, its fingerprint."""
    return fingerprint({**spec, "matrix": [{}]} if is_sweep(spec) else spec, snapshot)


def parts(spec: Spec, snapshot: str | None) -> dict[str, str]:
    """Each thing in the fingerprint, as JSON, by a name such as env.LR."""
    found = {}
    for key, value in _computed(spec, snapshot).items():
        pairs = [(f"{key}.{sub}", value[sub]) for sub in sorted(value)] if isinstance(value, dict) else [(key, value)]
        found.update({name: json.dumps(each, ensure_ascii=False) for name, each in pairs})
    return found


def describe(spec: Spec, snapshot: str | None) -> str:
    """One line for each thing in the fingerprint, for diffs."""
    return "".join(f"{name}: {value}\n" for name, value in parts(spec, snapshot).items())


def difference(before: str, after: str) -> str:
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))[2:]
    return "\n".join(f"  {line[0]} {line[1:]}" for line in lines if line[0] in "+-")
