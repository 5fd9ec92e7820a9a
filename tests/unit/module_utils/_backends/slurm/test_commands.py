import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.base import Refused, Unavailable, Unclear
from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.commands import Answer
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.commands import Commands


@pytest.mark.parametrize(
    ("exit_code", "words", "conclusion"),
    [
        (1, "Batch job submission failed: Invalid partition name specified", Refused),
        (255, "unrecognized option '--partiton=main'", Refused),
        (1, "Batch job submission failed: Unable to contact slurm controller (connect failure)", Unavailable),
        (1, "Batch job submission failed: Resource temporarily unavailable", Unavailable),
        (1, "Batch job submission failed: Unable to contact slurm controller (receive failure)", Unclear),
        (1, "Batch job submission failed: Socket timed out on send/recv operation", Unclear),
        (1, "Batch job submission failed: Message receive failure", Unclear),
        (1, "Batch job submission failed: Unexpected missing socket error", Unclear),
        (0, "no id", Unclear),
        (-9, "killed", Unclear),
        (124, "ended by a wrapper's timeout", Unclear),
        (None, "no answer", Unclear),
    ],
)
def test_what_a_failure_of_sbatch_allows_us_to_conclude(exit_code, words, conclusion):
    error = Commands({"env": {}}).failure(Answer(exit_code, "", f"sbatch: error: {words}\n"))
    assert (type(error), words in str(error)) == (conclusion, True)


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [
        *((name, True) for name in ("SLURM_CONF", "SLURM_JWT", "SBATCH_ACCOUNT", "LANG")),
        *((name, False) for name in ("SLURM_EXPORT_ENV", "SLURM_MEM_PER_CPU", "SLURM_CPU_BIND", "SLURM_TIME_FORMAT")),
        *((name, False) for name in ("SQUEUE_PARTITION", "SCANCEL_STATE", "SBATCH_WAIT", "TOKEN")),
    ],
)
def test_which_variables_reach_slurms_commands(monkeypatch, name, is_kept):
    monkeypatch.setenv(name, "1")
    assert (name in Commands({"env": {}}, hidden=["TOKEN"]).environment) is is_kept
