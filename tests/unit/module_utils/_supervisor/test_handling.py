import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._supervisor.handling import sets_trap


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("trap save USR1", True),
        ("trap -- save TERM SIGUSR1; train", True),
        ("trap save usr1", True),
        (f"trap save {signal.SIGUSR1.value}", True),
        ("trap save 'USR1'", True),
        ("trap 'echo a; save\n exit' USR1 TERM", True),
        ('trap "echo \\"a b\\"" \\\n USR1', True),
        ("# Don't lose work.\nn=${#a}; trap save USR1 # That's all.", True),
        ("trap clean EXIT; train --signal USR1", False),
        ("trap clean EXIT\necho USR1", False),
        ("trap clean EXIT # not USR1", False),
        ("trap 'kill -s USR1 0' EXIT", False),
        ("trap clean EXIT; sh -c 'trap save USR1; train'", False),
        ("# trap save USR1", False),
        ("trap - USR1", False),
        ("trap save USR2", False),
        ("./boot-trap now USR1", False),
    ],
)
def test_whether_a_script_itself_traps_a_signal(script, expected):
    assert sets_trap(script.encode(), signal.SIGUSR1) is expected
