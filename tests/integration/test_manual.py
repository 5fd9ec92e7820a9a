"""The examples in README.md and docs/ are true."""

import json
import re
import shlex
import sys

import click
import pytest
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._job import fields
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.site import site_of
from jobyard._cli import jobyard
from support.cluster import ROOT
from support.guides import FENCED, follow
from support.schema import VALIDATOR, complaints, holds_jobs

PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


def blocks(*languages, page=None):
    return [
        pytest.param(match[2], id=f"{name}:{text.count(chr(10), 0, match.start()) + 1}")
        for name, text in PAGES.items()
        for match in FENCED.finditer(text)
        if match[1] in languages and page in (None, name)
    ]


def texts(*languages, page=None):
    return [block.values[0] for block in blocks(*languages, page=page)]


@pytest.mark.parametrize("text", blocks("yaml"))
def test_yaml_is_a_job_a_part_of_one_an_inventory_or_a_play(text):
    document = yaml.load(text, yaml.BaseLoader)
    if holds_jobs(text):
        check_jobs(text)
    elif isinstance(document, list):
        for name in re.findall(r"jobyard\.core\.(\w+)", text):
            assert list(ROOT.glob(f"plugins/*/{name}.py")) or (ROOT / "roles" / name).is_dir()
    elif not all(isinstance(group, dict) and "hosts" in group for group in document.values()):
        check_jobs(f"name: part\nrun: x\n{text}")
    else:
        for group in document.values():
            for host, own in group["hosts"].items():
                assert site_of(host, {**group.get("vars", {}), **(own or {})}.get)


def check_jobs(text):
    document = yaml.load(text, yaml.BaseLoader)
    for job in document if isinstance(document, list) else [document]:
        assert fields.parse(job)["name"] == job["name"]
    assert complaints(text) == []


def test_every_command_line_parses():
    lines = re.findall(r"^(?:\$ |\.venv/bin/)?jobyard (.+)", "".join(texts("sh", "console")), re.MULTILINE)
    assert len(lines) > 15
    for line in lines:
        name, *arguments = shlex.split(re.split(r" [>|] ", line)[0], comments=True)
        jobyard.commands[name].make_context(f"jobyard {line}", arguments)


def test_every_command_and_option_that_prose_names_exists_and_all_are_in_the_reference():
    options = {
        name: {word for each in command.params if isinstance(each, click.Option) for word in each.opts}
        for name, command in jobyard.commands.items()
    }
    for name, rest in re.findall(r"`jobyard ([a-z]+)([^`]*)`", FENCED.sub("", "".join(PAGES.values()))):
        assert set(re.findall(r" (--?[a-z][a-z-]*)", rest)) <= options[name], name + rest
    for name, words in options.items():
        assert f"| `jobyard {name}" in PAGES["docs/reference/commands.md"]
        assert [word for word in words if not re.search(f"`{word}[` ]", PAGES["docs/reference/commands.md"])] == []


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", PAGES[page])):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.+)", FENCED.sub("", target.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], path


def test_the_changelog_has_the_current_version():
    version = yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_the_readme_or_the_references_index_lists_every_page():
    listed = PAGES["README.md"] + PAGES["docs/reference/README.md"].replace("](", "](docs/reference/")
    assert [page for page in PAGES if page != "README.md" and f"({page})" not in listed] == []


def test_the_readmes_session_runs_as_shown(local_user):
    follow(local_user, PAGES["README.md"], varying=[r"(?<=\[)[01]|(?<=rank )[01]"])  # Ranks print in any order.


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("docs/reference/python.md", ["42\n42\n\n", "[0, 1, 4, 9]\n"]),
        ("docs/reference/pipelines.md", [f"{['succeeded'] * 4}\n"]),
        ("docs/reference/functions.md", ["49 [0, 1, 4, 9]\n"]),
    ],
)
def test_the_python_examples_run(local_user, page, printed):
    assert [local_user.call(sys.executable, "-c", code).stdout for code in texts("python", page=page)] == printed


def test_the_command_prints_the_schema_that_these_tests_use(local_user):
    assert json.loads(local_user.jobyard("schema").stdout) == VALIDATOR.schema
