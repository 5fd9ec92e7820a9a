"""The `dml` block: a script for Apache SystemDS."""

from __future__ import annotations

from typing import Any

from ..._job.kinds import TARGET_PATH, TEXT, Block, Field, FieldError, Kind, block, mapping_of, matching, text
from ..._job.memory import is_auto
from ..._job.types import MatrixField, Spec
from ..._job.units import mebibytes

_LEAST_MEBIBYTES = 256


def _argument(value: Any) -> str:
    argument = text(value)
    if not argument or "=" in argument or argument.endswith('"'):
        raise ValueError(
            'SystemDS would misread a value that is empty, holds "=" or ends with a double quote. '
            "Put it into a file in workdir, and have the script read that."
        )
    return argument


_ARGUMENTS = mapping_of(
    matching(r"[A-Za-z][A-Za-z0-9_]*", "a DML name: use a letter, then letters, digits and _"), Kind(_argument, "str")
)
_HOME = Field(TARGET_PATH, "The folder on the target that holds C(SystemDS.jar). The default is E(SYSTEMDS_ROOT).")
_JOB_KEYS = block(
    script=Field(TEXT, "The script, a file on the controller.", required=True),
    args=Field(_ARGUMENTS, "The script's named arguments. A sweep's point adds its own."),
    config=Field(TEXT, "A SystemDS configuration in XML, a file on the controller."),
    home=_HOME,
)
BLOCK = Block(
    _JOB_KEYS,
    block(home=_HOME),
    "A script for Apache SystemDS, which takes the place of O(run).",
    fingerprint_keys=("args",),
    files=("script", "config"),
)


def check(spec: Spec) -> None:
    if "matrix" in spec:
        _check_points(spec["matrix"])
    if not is_auto(spec) and mebibytes(spec.get("resources", {}).get("memory", "1G")) < _LEAST_MEBIBYTES:
        raise FieldError(f"SystemDS needs {_LEAST_MEBIBYTES}M at least.", ("resources", "memory"))


def _check_points(matrix: MatrixField) -> None:
    points = matrix if isinstance(matrix, list) else [{name: each} for name in matrix for each in matrix[name]]
    try:
        for point in points:
            _ARGUMENTS.check(point)
    except FieldError as error:
        raise FieldError(str(error), ("matrix",)) from None
