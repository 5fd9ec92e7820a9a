"""A call's key is the same in a new process, and differs whenever the call does."""

import os
import subprocess
import sys

import pytest
from jobyard import InvalidJob
from jobyard._executor.keys import Keys
from support.cluster import built

SCRIPT = """
import abc, collections, dataclasses, enum, functools, logging, pathlib, re, typing, numpy
import helper
from random import choice, random
from numpy.random import rand
T = typing.TypeVar("T")
class Mode(enum.Enum):
    FAST = 1
@dataclasses.dataclass(frozen=True)
class Config(typing.Generic[T]):
    tags: frozenset = frozenset({"a", "b", "c", "d"})
    hook: object = lambda: 1
class Model(abc.ABC):
    'A prompt.'
    size: int
    __slots__ = ("size",)
    @property
    def doubled(self):
        return self.size * 2
    @classmethod
    def make(cls):
        return cls()
SCALE = 3
@functools.cache
def inner(x: int, power=2):
    from lazy import part
    return x ** power * SCALE if x in {"p", "q", "r"} else inner(x - 1)
def outer(offset):
    return lambda x: inner(x) + offset + helper.VALUE + Model.make().doubled + Mode.FAST.value
padded = numpy.frombuffer(bytearray(numpy.random.bytes(32)), numpy.dtype("u1,f8", align=True))
padded[:] = (1, 2.5)
ring = []
ring.append(ring)
CALL = outer(5), [
    {Config(), Config(frozenset("xy"))}, numpy.arange(6.0).reshape(2, 3).T, numpy.random.default_rng(1), ring,
    functools.partial(inner, 4), collections.defaultdict(set, k={1, "z"}), pathlib.Path("/a"), re.compile("a+"),
    choice, random, rand, padded, logging.getLogger("x"), {"lr": 0.1, "on": True},
]
"""
CHANGES = [
    ("A prompt.", "Another."),
    ("size: int", "size: str"),
    ("x: int", "x: str"),
    ("(1, 2.5)", "(1, 3.5)"),
    ("SCALE = 3", "SCALE = 4"),
    ("power=2", "power=3"),
    ("outer(5)", "outer(6)"),
    ("size * 2", "size * 3"),
    ("FAST = 1", "FAST = 2"),
    ("lambda: 1", "lambda: 2"),
    ('"q", "r"', '"q", "s"'),
    ("arange(6.0)", "arange(6)"),
    ("default_rng(1)", "default_rng(2)"),
    ('"on": True', '"on": 1'),
    ('frozenset("xy")', 'frozenset("xz")'),
]
PRINT = "\nfrom jobyard._executor.keys import Keys\nprint(Keys().of(CALL))\n"


def key(folder, text, seed, python=sys.executable):
    file = folder / f"script{seed}.py"
    file.write_text(text + PRINT)
    variables = {"PYTHONHASHSEED": str(seed), "PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run([python, file], env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_new_process_gives_the_same_key_until_a_module_of_the_users_changes(tmp_path):
    (tmp_path / "helper.py").write_text("from deeper import VALUE\n")
    (tmp_path / "deeper.py").write_text("VALUE = 1\n")
    (tmp_path / "lazy").mkdir()
    (tmp_path / "lazy/__init__.py").write_text("")
    (tmp_path / "lazy/part.py").write_text("from . import other\n")
    (tmp_path / "lazy/other.py").write_text("")
    used = "# Other lines.\n\n" + SCRIPT + "import pickle, cloudpickle; cloudpickle.dumps(CALL); Model.__annotations__"
    first = key(tmp_path, SCRIPT, 1)
    assert key(tmp_path, used, 2) == key(tmp_path, SCRIPT, 3) == first
    (tmp_path / "deeper.py").write_text("VALUE = 2\n")
    second = key(tmp_path, SCRIPT, 1)
    (tmp_path / "lazy/other.py").write_text("CHANGED = True\n")
    assert len({first, second, key(tmp_path, SCRIPT, 1)}) == 3


def test_every_change_gives_another_key():
    def of(text):
        namespace = {"__name__": "__main__"}
        exec(text.replace("import helper", "helper = 0"), namespace)
        return Keys().of(namespace["CALL"])

    assert of(SCRIPT) == of(SCRIPT)
    assert len({of(SCRIPT), *(of(SCRIPT.replace(old, new)) for old, new in CHANGES)}) == len(CHANGES) + 1


@pytest.mark.slow
def test_tensors_and_data_frames_count_by_their_contents(tmp_path):
    python = built("examples/installed").parent / "bin/python"
    text = (
        "import sys\nsys.path.sort(key=lambda each: 'packages' in each and not each.startswith(sys.prefix))\n"
        "import torch, pandas\ntorch.manual_seed(0)\n"
        "from sklearn.ensemble import RandomForestClassifier as Forest\n"
        "CALL = Forest(2, random_state=0).fit([[0], [1]], [0, 1]), torch.nn.Linear(2, 2), torch.ones(3).bfloat16(), "
        "pandas.DataFrame({'a': [1, 2], 'b': ['x', 'y']})"
    )
    assert key(tmp_path, text, 1, python) == key(tmp_path, text, 2, python)
    assert key(tmp_path, text, 1, python) != key(tmp_path, text.replace("seed(0)", "seed(1)"), 1, python)


class _KnownByAddress:
    def __getstate__(self):
        return {"at": id(self)}

    def __setstate__(self, state):
        pass


class _Node:
    pass


def test_what_a_new_process_would_not_know_again_is_refused():
    with pytest.raises(InvalidJob, match="a _KnownByAddress is pickled differently from its own copy"):
        Keys().of([_KnownByAddress()])
    nodes = [_Node() for _ in range(30)]
    for node in nodes:
        node.neighbours = set(nodes) - {node}
    with pytest.raises(InvalidJob, match="lead to each other through sets"):
        Keys().of(nodes[0])
