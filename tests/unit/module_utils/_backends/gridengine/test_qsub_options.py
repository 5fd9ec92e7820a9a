import math

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine import options
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("#$ -l a=1,b -l a=2", "-l a=2 -l b=TRUE"),
        ("#$ -q one\ntrue\n#$ -q two # why", "-q one,two"),
        ("#$ -soft -l fast -q near -hard -l a=1", "-soft -l fast -q near -hard -l a=1"),
        ("#$ -N name -cwd -V -pe smp 4 -h", "-pe smp 4 -h"),
        ("#$ -binding pe linear:2 -j y", "-binding pe linear:2 -j y"),
        (" #$ -q indented\n##$ -q off", ""),
    ],
)
def test_a_scripts_lines_become_words_that_read_the_same_again(script, words):
    assert options.as_words(options.of_script(script)) == words.split()
    assert options.parse(words.split()) == options.of_script(script)


@pytest.mark.parametrize(
    ("script", "problem"),
    [("#$ -sync y", "cannot be passed on"), ("#$ -pe smp", "with its value"), ("#$ -o 'a", "not closed")],
)
def test_what_cannot_be_passed_on_is_refused(script, problem):
    with pytest.raises(InvalidJob, match=problem):
        options.of_script(script)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1:02:03", 3723), ("2::", 7200), ("INFINITY", math.inf)])
def test_h_rt_is_read_as_grid_engine_does(text, seconds):
    assert options.limit_in(text) == seconds
