import math

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.qsub import options
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine.dialect import GridEngineDialect
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.answers import answering

SYNTAX = GridEngineDialect.syntax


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
    assert options.as_words(SYNTAX.of_script(script)) == words.split()
    assert SYNTAX.parse(words.split()) == SYNTAX.of_script(script)


@pytest.mark.parametrize(
    ("script", "problem"),
    [("#$ -sync y", "cannot be passed on"), ("#$ -pe smp", "with its value"), ("#$ -o 'a", "not closed")],
)
def test_what_cannot_be_passed_on_is_refused(script, problem):
    with pytest.raises(InvalidJob, match=problem):
        SYNTAX.of_script(script)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1:02:03", 3723), ("2::", 7200), ("INFINITY", math.inf)])
def test_h_rt_is_read_as_grid_engine_does(text, seconds):
    assert options.limit_in(text) == seconds


def test_an_h_rt_beyond_any_number_is_left_for_qsub_to_refuse():
    assert options.limit_in("9" * 5000) == math.inf


def request_for(script="", defaults=None, **fields):
    """All but the part that asks the cluster."""
    dialect = GridEngineDialect({"backend": "gridengine", "env": {}, "gridengine": defaults or {}})
    layers = dialect.layers_of({"name": "a", "_files": {"gridengine.script": script}, **fields})
    return dialect.request_of(1, layers.around({}))


def test_the_block_outranks_the_fields_and_those_the_script_and_that_the_inventory():
    sources = {
        "gridengine": {"resources": {"h_rt": "7"}},
        "time": "90s",
        "script": "#!/bin/sh\n#$ -l h_rt=8",
        "defaults": {"options": ["-l", "h_rt=9"]},
    }
    for strongest, limit in zip(list(sources), (7, 120, 8, 9), strict=True):
        assert request_for(**sources)["words"] == ["-l", f"h_rt={limit}"]
        del sources[strongest]


def test_a_request_names_a_scripts_tasks_log_folders_and_variables():
    request = request_for("#$ -S /bin/sh -t 2-6:2 -o logs/out -e $HOME/err -v A=1,B")
    assert (request["tasks"], request["log_folders"], request["variables"]) == ([2, 4, 6], ["logs"], ["A"])


@pytest.mark.parametrize(
    ("job", "problem"),
    [
        ({"script": "true"}, "names no interpreter"),
        ({"gridengine": {"args": ["a"]}}, "needs script"),
        ({"gridengine": {"options": ["-t", "1-2"]}}, "belongs among a script's"),
        ({"script": "#$ -S /bin/sh -t 1-2", "matrix": {}}, "without matrix"),
        ({"script": "#$ -S /bin/sh -t 0-2"}, "is not an array"),
        ({"script": "#$ -S /bin/sh -t 1,2"}, "is not an array"),
        ({"script": "#$ -S /bin/sh -t 1-100001"}, "at most 100,000"),
        ({"defaults": {"options": ["-o", "log"]}}, "-o does not go with `run`. Redirect"),
        ({"gridengine": {"options": ["-pe", "smp", "2"]}}, "Write nodes"),
        ({"defaults": {"options": ["-v", "A=1,TOKEN"]}, "secrets": ["TOKEN"]}, "would show the secret TOKEN"),
        ({"gridengine": {"options": ["-wd", "there"]}}, "Use chdir"),
        ({"checkpoint": {"before": "1m"}}, "needs time, or h_rt"),
        ({"checkpoint": {"before": "1m"}, "defaults": {"resources": {"h_rt": "60"}}}, "shorter than h_rt"),
    ],
)
def test_options_that_do_not_go_with_the_job_are_refused(job, problem):
    with pytest.raises(InvalidJob, match=problem):
        request_for(**job)


@pytest.mark.parametrize(("slots", "each"), [("4", 1024), ("04", 1024), ("2-8", 2048), ("-8", 4096), ("0-8", 4096)])
def test_memory_is_shared_among_the_fewest_slots_that_a_script_may_get(slots, each):
    files = {"gridengine.script": f"#$ -S /bin/sh -pe smp {slots}"}
    spec = {"name": "job", "gridengine": {"script": "job.sh"}, "_files": files, "resources": {"memory": "4G"}}
    request = answering(GridEngineDialect, "h_vmem h_vmem MEMORY <= YES YES 0 0").request_for(spec)
    assert f"h_vmem={each}M" in request["words"]
