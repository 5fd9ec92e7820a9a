import contextlib
import shlex
from types import SimpleNamespace

from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.queue import QueuedJob, by_task
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import directives, endings, options, queue
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from hypothesis import example, given
from hypothesis import strategies as st
from support.texts import soup, texts

SHORT = {"partition": "p", "job-name": "J", "output": "o", "time": "t"}
NUMBERS = st.integers(0, 999)


@st.composite
def headers(draw):
    """Options, and #SBATCH lines that spell them in any of sbatch's ways."""
    values = texts(without="\n").filter(lambda value: value and value[0] != "-")
    meant = draw(st.dictionaries(st.sampled_from(list(SHORT)), values))
    meant |= draw(st.dictionaries(st.sampled_from(["hold", "exclusive"]), st.just(True)))
    lines = ["# A comment", "#SBATCH"]
    for name, value in draw(st.permutations(list(meant.items()))):
        forms = ["--{0}"] if value is True else ["--{0}={2}", "--{0} {2}", "-{1} {2}", "-{1}{2}"]
        words = draw(st.sampled_from(forms)).format(name, SHORT.get(name), shlex.quote(str(value)))
        lines[-1] += f" {words}"
        if draw(st.booleans()):
            lines[-1] += " # --mem=1G"
            lines += ["", "##SBATCH --nodes=9", "#SBATCH"]
    return meant, lines


@given(headers(), st.sets(st.sampled_from([*SHORT, "hold"])))
def test_directives_are_read_in_every_spelling_and_taken_out_one_by_one(header, names):
    meant, lines = header
    assert directives.header_of("\n".join(["#!/bin/sh", *lines, "true", "#SBATCH --nodes=2"])) == lines
    assert directives.options_of(lines) == meant
    rest = directives.without(lines, names)
    assert directives.options_of(rest) == {name: value for name, value in meant.items() if name not in names}


@given(soup("\n#SBATCH ", "\n#SLURM", "--", "-p", " --time", " --hold", " -", "hetjob", "x", " x", most=16))
def test_a_header_of_any_text_stays_comments(text):
    header = directives.header_of("#!/bin/sh\n#SBATCH " + text)
    rest = directives.without(header, {"time"})
    assert "time" not in directives.options_of(rest)
    assert directives.header_of("\n".join(["#!/bin/sh", *rest])) == rest


JOBS = st.builds(
    QueuedJob,
    id=st.builds(str, NUMBERS) | st.builds("{}_{}".format, NUMBERS, NUMBERS),
    state=st.sampled_from(["PENDING", "RUNNING", "COMPLETED", "NOT_YET_INVENTED"]),
    reason=st.sampled_from(["", "Priority", "ReqNodeNotAvail, UnavailableNodes:n[1-2]"]),
    restarts=NUMBERS,
    was_preempted=st.booleans(),
    partition=st.sampled_from(["main", "a,b"]),
    time_left=st.sampled_from(["1:00", "UNLIMITED"]),
    comment=texts(without="\n").map("a {} jobyard:key".format),
    expected_start=st.none(),
)


@given(st.lists(JOBS, max_size=4, unique_by=lambda job: job.id))
@example([QueuedJob("1", "RUNNING", comment="a\u2028b jobyard:key")])
def test_a_listing_gives_back_its_jobs_whatever_their_comments_hold(jobs):
    def line(job):
        number, _, task = job.id.partition("_")
        preempted = "2030-01-01T00:00:00" if job.was_preempted else "N/A"
        start = [number, task or "N/A", job.state, job.reason or "None", job.restarts, preempted]
        return "|".join(map(str, [*start, job.partition, job.time_left, "N/A", job.comment])) + "  \n"

    assert queue.parse("CLUSTER: other\n" + "".join(map(line, jobs))) == {job.id: job for job in jobs}


@given(st.lists(st.lists(soup("1", "N/A", most=1), min_size=9, max_size=11).map("|".join), max_size=3))
@example(["1|1|1|1|²|1|1|1|1|1"])
def test_other_lines_in_a_listing_break_nothing(lines):
    listing = queue.parse("\n".join([*lines, "7|N/A|RUNNING|None|0|N/A|main|1:00|N/A|"]))
    assert by_task(listing)[None]["7"].state == "RUNNING"


@given(st.dictionaries(NUMBERS, st.sampled_from(["COMPLETED", "CANCELLED by 0", "RUNNING", "REQUEUED", "TIMEOUT"])))
def test_accounting_speaks_only_of_jobs_that_have_ended(states):
    output = "".join(f"{number}|{state}\n{number}_[1-9]|CANCELLED\n" for number, state in states.items())
    listing = queue.accounted(SimpleNamespace(ask=lambda *_, timeout: output), None, [])
    ended = {str(number): state.split()[0] for number, state in states.items() if not state.startswith("R")}
    assert {job.id: job.state for job in listing.values()} == ended


@given(st.lists(st.tuples(NUMBERS, NUMBERS, st.integers(1, 9)), min_size=1, max_size=3), st.sampled_from(["", "%2"]))
def test_an_array_is_the_union_of_its_ranges(ranges, limit):
    typed = ",".join(f"{first}-{first + more}:{step}" for first, more, step in ranges) + limit
    meant = {index for first, more, step in ranges for index in range(first, first + more + 1, step)}
    assert options.array_indices(typed) == sorted(meant)


@given(soup("0", "1", "-", ":", ",", "9" * 30, "9" * 5000, most=6))
@example("1-" + "9" * 5000)
def test_any_array_or_time_is_read_or_refused(text):
    with contextlib.suppress(InvalidJob):
        assert 0 < len(options.array_indices(text)) <= 100_000
    assert (options.minutes(text) or 0) >= 0


@given(NUMBERS, NUMBERS, NUMBERS)
def test_every_spelling_of_a_time_limit_means_the_same(days, hours, minutes):
    total = (days * 24 + hours) * 60 + minutes
    spellings = [f"{total}", f"{total}:00", f"{days * 24 + hours}:{minutes}:00", f"{days}-{hours}:{minutes}"]
    assert set(map(options.minutes, spellings)) == {total}


@given(st.lists(st.tuples(st.sampled_from(["afterany", "afterok"]), NUMBERS, st.sampled_from(["", "_*"])), max_size=3))
def test_dependencies_as_shown_can_be_given_again(conditions):
    shown = ",".join(f"{kind}:{number}{array}(unfulfilled)" for kind, number, array in conditions) or "(null)"
    assert endings.open_dependencies(shown) == [f"{kind}:{number}" for kind, number, _ in conditions]
