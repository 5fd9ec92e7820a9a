"""What a user types is what the job gets."""

import json
import sys

import pytest
from jobyard import runner

AWKWARD = [
    *("{{ 6*7 }}", "{% if x %}", "{# a #}", "${#a}", "{%s}", "$HOME", "$(id)", "`id`", "~", "*", "a b", " padded "),
    *("it's", '"quoted"', "back\\slash\\n", "two\nlines\n", "tab\tand\rreturn", "naïve 模型 🚀", "\x1b[31m\x01", ""),
    *("--flag", "a=b", "[1, 2]", '{"a": 1}', "# hash", "__omit_place_holder__", "#jinja2:x"),
]
UNQUOTED = ["1.10", "no", "010", "4:00:00", "1e-4", "null", "0x1F", "2024-01-01", "True"]
ECHO = """
import json, os, sys
variables = [os.environb[b"V%d" % number].hex() for number in range(len(sys.argv) - 1)]
print(json.dumps([[os.fsencode(word).hex() for word in sys.argv[1:]], variables]))
"""


def received(log):
    return [[bytes.fromhex(each).decode() for each in words] for words in json.loads(log)]


@pytest.mark.parametrize("target", ["localhost", "node01"])
def test_a_job_file_arrives_byte_for_byte(user, target):
    typed = [json.dumps(word, ensure_ascii=False) for word in AWKWARD] + UNQUOTED
    lines = [f"name: {user.name}", f"target: {target}", "run:"]
    lines += [f"  - {word}" for word in [sys.executable, "-c", json.dumps(ECHO), *typed]]
    lines += ["env:", *(f"  V{number}: {word}" for number, word in enumerate(typed))]
    (user.folder / "job.yml").write_text("\n".join(lines))
    assert received(user.jobyard("run", "job.yml").stdout) == [AWKWARD + UNQUOTED] * 2


@pytest.mark.parametrize("target", ["localhost", "node01"])
@pytest.mark.slow
def test_a_dict_arrives_byte_for_byte(user, target, monkeypatch):
    monkeypatch.setenv("HOME", str(user.home))
    words, lines = AWKWARD + UNQUOTED, []
    variables = {f"V{number}": word for number, word in enumerate(words)}
    job = {"name": user.name, "target": target, "run": [sys.executable, "-c", ECHO, *words], "env": variables}
    runner.run(job, user.inventories, on_log=lines.append)
    assert received("".join(lines)) == [words] * 2


@pytest.mark.slow
def test_settings_and_names_of_files_are_not_templated(local_user):
    job = local_user.job("{{ odd }}, name=x.yml", run='printf "%s\\n" "$V"')
    value = "{{ 6*7 }} ${#a} a=b 1.10"
    assert local_user.jobyard("run", job, "--set", f"env.V={value}").stdout == value + "\n"


def test_a_file_from_windows_in_a_folder_with_spaces_is_the_same_job(user):
    text = f"name: {user.name}\ntarget: node01\nworkdir: .\nrun: |\n  cat 'my input.txt'\n  echo é\n"
    for folder, content in [("My Project (2)", "\ufeff" + text.replace("\n", "\r\n")), ("clean", text)]:
        (user.folder / folder).mkdir()
        (user.folder / folder / "job.yml").write_bytes(content.encode())
        (user.folder / folder / "my input.txt").write_text("shipped\n")
    assert user.jobyard("run", "My Project (2)/job.yml").stdout == "shipped\né\n"
    assert user.record("run", "clean/job.yml")["changed"] is False


@pytest.mark.slow
def test_a_j2_file_is_rendered_once(user):
    (user.folder / "job.yml.j2").write_text(
        "name: {{ name_of_job }}\ntarget: {{ groups['pair'] | last }}\n"
        "run: echo $TEST_HOST {{ 6 * (factor | int) }} '{% raw %}{{ kept }}{% endraw %}'\n"
    )
    result = user.jobyard("run", "job.yml.j2", "-e", f"name_of_job={user.name}", "-e", "factor=7")
    assert result.stdout == "node02 42 {{ kept }}\n"


@pytest.mark.parametrize("locale", ["C", pytest.param("xx_XX.UTF-8", marks=pytest.mark.slow)])
def test_the_command_needs_no_locale_no_activation_and_no_short_tmpdir(local_user, locale):
    temporary = local_user.home / ("long" * 30)
    temporary.mkdir()
    job = local_user.job("naïve.yml", run='echo 模型 "$TMPDIR"')
    result = local_user.jobyard("run", job, LC_ALL=locale, PATH="/usr/bin:/bin", TMPDIR=temporary)
    # The job has the caller's own LC_ALL, so bash may warn of it first, as it would by hand.
    assert result.stdout.splitlines()[-1] == f"模型 {temporary}"
    assert list(temporary.iterdir()) == []


def test_a_check_shows_any_text_where_python_is_held_to_ascii(local_user):
    job = local_user.job(run="echo café")
    assert "café" in local_user.jobyard("run", job, "--check", LC_ALL="C", PYTHONUTF8="0").stdout
