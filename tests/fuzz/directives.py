"""The #SBATCH and #$ lines of a user's script, and HTCondor's requirements."""

import contextlib
import re

from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.qsub.options import as_words
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine.dialect import GridEngineDialect
from ansible_collections.jobyard.core.plugins.module_utils._backends.htcondor import pool
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import directives, options, time_limits
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.answers import answering

from . import Target, as_text

TARGET = Target()
SYNTAX = GridEngineDialect.syntax
SBATCH = """#!/bin/bash
#SBATCH --job-name="a name" -p gpu  # a remark
#SBATCH -N2 --ntasks 8 --mem=16G --exclusive
##SBATCH --qos=off

#SBATCH --gres=gpu:a100:2,tmp:10G -t 1-12:00:00
#SBATCH --array=0-15:4,20%2 -o 'logs/%x-%j.out'
#PBS -l walltime=1:00:00
#SBATCH hetjob
#SBATCH --mem=1G
srun python train.py
"""
QSUB = """#!/bin/bash
#$ -N name -cwd -V -S /bin/bash
#$ -l h_rt=1:30:00,h_vmem=4G -l gpu  # a remark
#$ -soft -l fast -q near -hard -q "long.q"
#$ -pe smp 4-8 -binding pe linear:2
#$ -t 1-15:2 -tc 3 -hold_jid 12,13 -v A=1,B
python train.py
#$ -o logs/out -j y -wd /data/$USER
"""
FIELDS = {"name": "job", "resources": {"cpus": 8, "gpus": 1, "memory": "1G"}}


@TARGET.parser(SBATCH, "#!/bin/sh\n#SLURM --part=a\\ b -H --tasks-per-node 2 --requeue\n")
def taking_options_out(data):
    header = directives.header_of(as_text(data))
    given = directives.options_of(header)
    assert directives.without(header, ()) == header
    names = set(sorted(given)[len(data) % 2 :: 2])
    rest = directives.without(header, names)
    assert directives.header_of("\n".join(["#!/bin/sh", *rest])) == rest, "a directive has become a command"
    # sbatch refuses a word that belongs to no option.
    if all(option.name for line in directives._first_component(header) for option in directives._parse(line)):
        assert directives.options_of(rest) == {name: value for name, value in given.items() if name not in names}


@TARGET.parser(SBATCH, refusal=InvalidJob)
def sbatchs_options(data):
    asked = options.effective(FIELDS, directives.options_of(directives.header_of(as_text(data))), {"mem-per-cpu": "1G"})
    assert asked["mem"] == "1024M" and "mem-per-cpu" not in asked
    assert 1 <= int(asked["cpus-per-task"]) <= 8
    assert time_limits.limit_of(asked) > 0
    if "array" in asked:
        indices = options.array_indices(str(asked["array"]))
        assert 0 < len(indices) <= 100_000 and indices[0] >= 0


@TARGET.parser(QSUB, refusal=InvalidJob)
def qsubs_options(data):
    """A run keeps its request as words, and reads them again for each attempt."""
    given = SYNTAX.of_script(as_text(data))
    again = None
    with contextlib.suppress(InvalidJob):
        again = SYNTAX.parse(as_words(given))
    assert again == given


@TARGET.parser(QSUB, refusal=InvalidJob)
def qsubs_request(data):
    spec = {"name": "job", "gridengine": {"script": "job.sh"}, "_files": {"gridengine.script": as_text(data)}}
    spec |= {"resources": {"memory": "4G"}, "checkpoint": {"before": "1m"}}
    complexes = "h_vmem h_vmem MEMORY <= YES YES 0 0"
    request = answering(GridEngineDialect, complexes).request_for(spec)
    assert request["nodes"] == 1 and len(request["tasks"]) <= 100_000
    assert not {"-sync", "-now", "-b"} & SYNTAX.parse(request["words"]).keys()


@TARGET.parser('(TARGET.Memory >= 4096 && OpSys == "LINUX") || regexp("a\\"b", Machine)', "MY.RequestCpus < Cpus")
def htcondors_requirements(data):
    typed = as_text(data)
    condition = pool.for_a_free_slot(typed, {"requestcpus": "1"})
    if condition:
        assert re.findall(r"[()<>=!&|\"]", condition) == re.findall(r"[()<>=!&|\"]", typed)
