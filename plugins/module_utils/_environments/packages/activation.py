"""What `activate` would do."""

from __future__ import annotations

import shlex

from .inputs import PREFIX

# On one line, so that bash's messages about it are short.
_SCRIPT = (
    "__jobyard_prefix={prefix}; "
    'if [[ ! -d $__jobyard_prefix/bin ]]; then echo "packages: $__jobyard_prefix is not on this node." >&2; exit 1; '
    'elif [[ ! -x $__jobyard_prefix/bin/python && ! -d $__jobyard_prefix/conda-meta ]]; then echo "packages: this node '
    'lacks $(readlink "$__jobyard_prefix/bin/python"). Set jobyard_python to a Python that all nodes have." >&2; '
    "exit 1; fi; "
    'unset PYTHONHOME VIRTUAL_ENV; export PATH="$__jobyard_prefix/bin:$PATH"; '
    'if [[ -d $__jobyard_prefix/conda-meta ]]; then export CONDA_PREFIX="$__jobyard_prefix" PYTHONNOUSERSITE=1; '
    'for __jobyard_each in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do '
    'if [[ -r $__jobyard_each ]]; then source "$__jobyard_each" || :; fi; done; '
    'else export VIRTUAL_ENV="$__jobyard_prefix"; fi'
)


def script(build: str) -> str:
    return _SCRIPT.format(prefix=shlex.quote(f"{build}/{PREFIX}"))
