"""Job files, settings, units, globs and points: what is typed arrives, and what is wrong is refused in words."""

import contextlib
import itertools
import json
import re
import tempfile
from pathlib import Path

import pytest
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._job import fields, globs, units
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import fingerprint
from ansible_collections.jobyard.core.plugins.module_utils._job.matrix import Matrix, folder_names, label_of
from ansible_collections.jobyard.core.plugins.plugin_utils._engine import points as choosing
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile import loading
from hypothesis import example, given
from hypothesis import strategies as st
from support.texts import soup, texts

COUNTS = st.integers(0, 10**6)
YAML_SOUP = soup(
    *(
        "name: a\n",
        "run: ",
        "env:\n  A: ",
        "- ",
        "&a ",
        "*a",
        "<<: ",
        "!!str ",
        "!x ",
        "? ",
        "---\n",
        "%YAML 1.",
        "|\n ",
    ),
    *('"\\U', '"\\u', "d800", "ffffffff", "00110000", '"', "9" * 20, "\n  "),
)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("jobs") / "job.yml"

    def load(text, *settings):
        path.write_bytes(text.encode())
        return loading.load(str(path), "", str, list(settings), None)[0]["spec"]

    return load


@given(COUNTS, COUNTS, st.integers(0, 59), st.integers(1, 59))
def test_every_spelling_of_a_duration_means_the_same(days, hours, minutes, seconds):
    spellings = [
        f"{days}d{hours}h{minutes}m{seconds}s",
        f" {days} D {hours * 60 + minutes} M {seconds} S ",
        f"{days}-{hours}:{minutes:02}:{seconds:02}",
        f"{days * 24 + hours}:{minutes:02}:{seconds:02}",
    ]
    assert set(map(units.seconds, spellings)) == {((days * 24 + hours) * 60 + minutes) * 60 + seconds}


@given(st.integers(1, 10**9), st.sampled_from("KMGT"), st.sampled_from(["", "B", "i", "iB"]))
def test_a_size_is_binary_and_never_rounded_down(count, unit, suffix):
    assert units.mebibytes(f"{count}{unit}{suffix}") == -(-count * 1024 ** "KMGT".index(unit) // 1024)


@given(soup("0", "1", "30", ".", "d", "h", "m", "s", "K", "G", "iB", "e9", "inf", "9" * 18, most=6))
def test_a_unit_is_positive_or_refused_with_the_text(text):
    for parse in (units.seconds, units.mebibytes):
        try:
            assert parse(text) >= 1
        except ValueError as error:
            assert str(error).startswith(f'"{text}" ')


@given(st.lists(texts(), min_size=1, max_size=3), st.sampled_from([None, '"', "'", "|"]))
@example(["\N{ROCKET}"], None)
def test_text_in_a_job_file_stays_text(load, values, style):
    env = {f"V{place}": value for place, value in enumerate(values)}
    job = {"name": "a", "run": ["echo", *values], "env": env}
    spec = load(yaml.safe_dump(job, default_style=style))
    assert (spec["run"], spec["env"]) == (job["run"], env)
    assert load(json.dumps(job)) == spec


@given(st.from_regex(r"[-+]?[0-9][0-9_.:eExo+]{0,6}[0-9]|no|on|null|~|True|\.inf|\.NaN|2001-12-14", fullmatch=True))
def test_a_scalar_that_yaml_would_convert_arrives_as_typed(load, typed):
    assert load(f"name: a\nrun: x\nenv:\n  A: {typed}\n")["env"] == {"A": typed}


@given(YAML_SOUP)
@example('name: a\nrun: "\\Uffffffff"')
@example('name: a\nrun: "\\U00110000"')
@example('name: a\nrun: x\n"\\ud800": x')
@example("name: a\nrun: x\nworkdir: ~nobody-at-all/code")
@example("name: a\nrun: x\nworkdir: " + "a" * 300)
@example("name: a\nslurm: {script: ~nobody-at-all/script}")
def test_any_job_file_is_read_or_refused_with_its_name(load, text):
    try:
        assert load(text)["name"] == "a"
    except InvalidJob as error:
        assert b"job.yml" in str(error).encode()


@given(texts())
def test_a_setting_of_text_arrives_as_typed_and_changes_nothing_else(load, value):
    file = "name: a\nrun: x\nenv: {A: kept}"
    assert load(file, f"env.B={value}") == {**load(file), "env": {"A": "kept", "B": value}}


@given(soup(*fields.FIELDS, ".", "args", "memory", most=3), YAML_SOUP, st.sampled_from(["", "[", "{"]))
@example("outputs", '"\\Uffffffff"]', "[")
def test_any_setting_is_applied_or_refused(load, key, value, opening):
    with contextlib.suppress(InvalidJob):
        spec = load("name: a\nrun: x", f"{key}={opening}{value}")
        assert fields.parse(spec) == {key: value for key, value in spec.items() if key in fields.FIELDS}


def values_for(kind):
    """Of the right shape more often than not."""
    words = st.sampled_from(["1", "2h", "1G", "all", "auto", "true", "/a", "A", "http://a:1", "", *kind.choices])
    scalars = words | st.none() | st.booleans() | st.integers() | st.floats() | texts()
    keys = st.sampled_from(["A", "time", "args", "gres", 1])
    if kind.fields:
        inner = {key: values_for(field.kind) for key, field in kind.fields.items()}
        pairs = st.sampled_from(list(inner)).flatmap(lambda key: st.tuples(st.just(key), inner[key]))
        return st.lists(pairs, max_size=2).map(dict) | scalars
    nested = scalars | st.lists(scalars, max_size=2) | st.dictionaries(keys, scalars, max_size=2)
    return words | st.lists(nested, max_size=2) | st.dictionaries(keys, nested, max_size=2) | scalars


VALUES = {name: values_for(field.kind) for name, field in fields.FIELDS.items()}


@given(st.data())
def test_a_checked_job_survives_being_stored_and_checked_again_as_for_a_retry(data):
    for name in data.draw(st.lists(st.sampled_from(list(VALUES)), min_size=4, max_size=4)):
        try:
            spec = fields.parse({"name": "a", "run": "x", name: data.draw(VALUES[name])})
        except InvalidJob:
            continue
        again = fields.parse(json.loads(json.dumps(spec)))
        assert (again, fingerprint(again, None)) == (spec, fingerprint(spec, None))


NAMES = st.sampled_from(["a", "b", "ab", ".a", "a.b", "a\nb"])
PATTERNS = st.lists(st.sampled_from(["a", "b", "*", "**", "a*", "?", "*.b", "[ab]"]), min_size=1, max_size=4)


@given(st.lists(st.lists(NAMES, min_size=1, max_size=3), max_size=6), PATTERNS)
def test_globs_agree_with_a_regular_expression(paths, parts):
    def translated(part):
        as_regex = part.replace(".", r"\.").replace("*", "[^/]*").replace("?", "[^/]")
        return "([^/]+/)*" if part == "**" else f"{as_regex}/"

    # A folder stands for all beneath it, and a final ** for one name at least.
    expression = "".join(map(translated, parts)) + ("([^/]+/)+" if parts[-1] == "**" else "([^/]+/)*")
    names = {"/".join(path) for path in paths if not any(other[: len(path)] == path != other for other in paths)}
    with tempfile.TemporaryDirectory() as root:
        for name in names:
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).touch()
        found = globs.matching(Path(root), ["/".join(parts)])
    assert found == sorted(name for name in names if re.fullmatch(expression, name + "/"))


GRIDS = st.dictionaries(
    st.sampled_from(["A", "B", "AB"]), st.lists(texts(), min_size=1, max_size=3, unique=True), min_size=1
)


@given(GRIDS)
def test_each_point_has_an_index_a_label_and_a_folder_of_its_own(grid):
    points, matrix = (
        [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())],
        Matrix(grid),
    )
    assert [matrix.params(index) for index in range(len(matrix))] == points
    folders = folder_names(points)
    assert len({name.lower() for name in folders}) == len(points) and not any("/" in name for name in folders)
    record = {"counts": {}, "points": [{"params": params} for params in points]}
    for index, params in enumerate(points):
        assert matrix.index_of(params) == index
        if not any(re.search(", ?(A|B|AB)=", value) for value in params.values()):  # Only a mapping can name those.
            assert choosing.chosen(record, label_of(params)) == [index]
