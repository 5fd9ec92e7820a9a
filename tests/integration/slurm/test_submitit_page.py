import re

import pytest
from support.submitit_page import PRINTED, WITH_JOBYARD, WITH_SUBMITIT, printed_by

pytestmark = pytest.mark.slow


def test_the_submitit_program_prints_what_the_page_says(user, slurm):
    configuration = slurm.inventory.parent / "etc/slurm.conf"
    printed = printed_by(WITH_SUBMITIT, user, SLURM_CONF=str(configuration))
    assert re.sub(r"submitit WARNING .* sacct .*\n", "", printed) == PRINTED  # This cluster has no accounting.
    assert list(user.folder.glob("logs/*_submission.sh"))


def test_the_moved_program_prints_the_same(user, slurm):
    program = WITH_JOBYARD.replace('"inventory.yml"', repr(str(slurm.inventory))).replace('"hpc"', '"slurm"')
    assert printed_by(program, user) == PRINTED
