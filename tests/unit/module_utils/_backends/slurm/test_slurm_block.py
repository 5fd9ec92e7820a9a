import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.block import BLOCK
from ansible_collections.jobyard.core.plugins.module_utils._job.kinds import FieldError


@pytest.mark.parametrize(
    ("given", "checked"),
    [
        ({"mail_type": "END", "--mail-user": "me"}, {"mail-type": "END", "mail-user": "me"}),
        ({"partition": ["a", "b"]}, {"partition": "a,b"}),
        ({"nice": 5}, {"nice": "5"}),
        ({"exclusive": None, "hold": "yes", "requeue": "off"}, {"exclusive": True, "hold": True, "requeue": False}),
        ({"exclusive": "user"}, {"exclusive": "user"}),
        ({"account": "no"}, {"account": "no"}),
        ({"option_of_a_plugin": "true"}, {"option-of-a-plugin": True}),
        ({"kill_on_invalid_dep": True}, {"kill-on-invalid-dep": "yes"}),
        ({"time": "1:00:00"}, {"time": "1:00:00"}),
        ({"script": "a.sh", "args": ["-n", 3]}, {"script": "a.sh", "args": ["-n", "3"]}),
    ],
)
def test_any_long_option_is_taken(given, checked):
    assert BLOCK.kind.check(given) == checked


@pytest.mark.parametrize(
    ("kind", "given", "words"),
    [
        (BLOCK.kind, {"p": "gpu"}, "is not a long option"),
        (BLOCK.kind, {"mem_per_cpu": "1G", "mem-per-cpu": "2G"}, "is given twice"),
        (BLOCK.kind, {"partition": None}, "has no value"),
        (BLOCK.kind, {"wrap": "true"}, "Give the command as run"),
        (BLOCK.kind, {"test_only": True}, "Use --check"),
        (BLOCK.kind, {"args": ["1"]}, "needs script"),
        (BLOCK.defaults, {"time": 3600}, "Put it in quotes"),
        (BLOCK.defaults, {"script": "a.sh"}, "belongs in the job"),
    ],
)
def test_a_mistake_is_named(kind, given, words):
    with pytest.raises(FieldError, match=words):
        kind.check(given)
