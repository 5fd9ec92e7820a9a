"""Texts on which a parser that backtracks, or copies what is left at each step, would take far longer."""

import time

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine.dialect import GridEngineDialect
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud.replies import Reply
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import directives, limits
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.dialect import SlurmDialect
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.sasl import Digest
from support.answers import answering

MANY = 100_000
WORD, GAP = "a" * MANY, " " * MANY
NODE = "PartitionName=p Default=YES Partitions=p RealMemory=8"
CASES = {
    "a challenge": lambda: Digest(WORD.encode(), b"u", b"p", b"/", b"c").response.endswith(b"qop=auth"),
    "#SBATCH": lambda: directives.options_of(["#SBATCH" + " -H" * MANY]) == {"hold": True},
    "#$": lambda: GridEngineDialect.syntax.parse(["-h"] * MANY) == {"-h": []},
    "scontrol": lambda: limits.most_memory(answering(SlurmDialect, f"{NODE} {WORD}"), {}) == 8,
    "qacct": lambda: answering(GridEngineDialect, f"=\ntaskid 1\nfailed 0{GAP}a").accounted(None, ["7"]),
    "paddlecloud": lambda: Reply(0, f"jobId: job-1\njobName: a{GAP}b", "").field("jobId") == "job-1",
}


@pytest.mark.parametrize("case", CASES)
def test_a_long_text_is_read_at_once(case):
    began = time.process_time()
    assert CASES[case]()
    assert time.process_time() - began < 5
