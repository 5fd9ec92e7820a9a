import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import directives


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ("#SBATCH --time=1:00", {"time": "1:00"}),
        ("#SBATCH --time 1:00", {"time": "1:00"}),
        ("#SBATCH\t-N2  -p gpu", {"nodes": "2", "partition": "gpu"}),
        ("#SBATCH --part=gpu", {"partition": "gpu"}),
        ("#SBATCH --mem=1G", {"mem": "1G"}),
        ("#SBATCH --tasks-per-node=2", {"ntasks-per-node": "2"}),
        ("\N{NO-BREAK SPACE}# a command to the shell\n#SBATCH -N 2", {}),
        ("#SBATCH --ntasks=2", {"ntasks": "2"}),
        ("#SBATCH --exclusive -H", {"exclusive": True, "hold": True}),
        ("#SBATCH --exclusive=user", {"exclusive": "user"}),
        ("#SBATCH --comment='a # b' # don't mind", {"comment": "a # b"}),
        ("#SBATCH -t 1\n\n  # a remark\n#SBATCH -t 2", {"time": "2"}),
        ("#SBATCH --option-of-a-plugin=1", {"option-of-a-plugin": "1"}),
        ("#SLURM -N 2", {"nodes": "2"}),
        ("#SBATCH -N 1\n#SBATCH hetjob\n#SBATCH -N 2", {"nodes": "1"}),
        ("set -e\n#SBATCH -N 2", {}),
        (" #SBATCH -N 2", {}),
        ("##SBATCH -N 2", {}),
        ("# SBATCH -N 2", {}),
        ("#SBATCH --comment='open", {}),
        ("#SBATCH -J -test --comment -x", {"job-name": "-test", "comment": "-x"}),
        ("#SBATCH --flag-of-a-plugin -H", {"flag-of-a-plugin": True, "hold": True}),
    ],
)
def test_options_are_read_as_sbatch_reads_them(lines, options):
    assert directives.options_of(directives.header_of(f"#!/bin/sh\n{lines}\ntrue\n")) == options


@pytest.mark.parametrize(
    ("header", "left"),
    [
        (["#SBATCH --mem=1G"], []),
        (["#SBATCH --mem 1G -J 'a b'"], ["#SBATCH -J 'a b'"]),
        (["#SBATCH   --mem-per-cpu=1G  # as typed"], ["#SBATCH   --mem-per-cpu=1G  # as typed"]),
        (["# --mem=1G", "", "#PBS -l mem=1gb"], ["# --mem=1G", "", "#PBS -l mem=1gb"]),
        (["#SBATCH --mem=1G", "#SBATCH hetjob", "#SBATCH --mem=2G"], ["#SBATCH hetjob", "#SBATCH --mem=2G"]),
    ],
)
def test_taking_an_option_out_leaves_the_rest(header, left):
    assert directives.without(header, {"mem"}) == left
