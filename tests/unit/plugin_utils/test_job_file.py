import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import load

HEAD = "name: train\nrun: 'true'\n"
CLEAN = "# A comment\nname: train\nrun: |\n  echo café\n  echo two\nenv:\n  A: 1.10\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, *settings, file="job.yml"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(file, "", lambda text: text.replace("{{ x }}", "rendered"), list(settings), None)[0]["spec"]

    return read


def refusal(read, *arguments, **options):
    with pytest.raises(InvalidJob) as raised:
        read(*arguments, **options)
    return str(raised.value)


@pytest.mark.parametrize(
    "text", ["1.10", "no", "010", "4:00:00", "1e-4", "0x1F", "1_000", "null", "~", "2024-01-02", "=", "a {{ x }} {%s}"]
)
def test_text_stays_text(read, text):
    spec = read(f"name: train\nrun:\n- echo\n- {text}\nenv:\n  A: {text}\n  no: '{{{{ x }}}} ${{#a}}'\n")
    assert (spec["run"], spec["env"]) == (["echo", text], {"A": text, "no": "{{ x }} ${#a}"})


def test_only_a_j2_file_is_rendered(read):
    assert read("\ufeffname: train\r\nrun: echo {{ x }}\r\n", file="job.yml.j2")["run"] == "echo rendered"


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.encode("utf-8-sig"), id="BOM"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-16"), id="UTF-16"),
        pytest.param(("\ufeff" + CLEAN).encode("utf-16-be"), id="UTF-16 BE"),
        pytest.param(CLEAN.rstrip(), id="no last line end"),
        pytest.param(f"---\n{CLEAN}---\n", id="document marks"),
        pytest.param("- " + CLEAN.replace("\n", "\n  "), id="a list of one"),
        pytest.param(CLEAN + "setup:\nretry:\n", id="keys without values"),
        pytest.param(CLEAN.replace("run:", "run: !unsafe"), id="Ansible's unsafe tag"),
        pytest.param(r'{"name": "train", "run": "echo caf\u00e9\necho two\n", "env": {"A": 1.10}}', id="JSON"),
    ],
)
def test_other_ways_to_save_a_file_give_the_same_job(read, content):
    assert read(content) == read(CLEAN)
    assert read(content)["run"] == "echo café\necho two\n"


def test_tabs_and_no_break_spaces_inside_a_script_stay(read):
    assert read("name: train\nrun: |\n  a\n  \tb\tc\xa0d\n")["run"] == "a\n\tb\tc\xa0d\n"


def test_merged_keys_yield_to_earlier_and_to_own_ones(read):
    spec = read(HEAD + "env:\n  C: own\n  <<: [{B: first}, {B: second, C: second}]\n")
    assert spec["env"] == {"B": "first", "C": "own"}
    assert read(HEAD + "setup: &script make\nhooks: {package: *script}")["hooks"] == {"package": "make"}


@pytest.mark.parametrize(
    ("content", "beginning"),
    [
        (HEAD + "\ntime: 240", 'job.yml:4: time: "240" has no unit. Write 4h, 240m or 4:00:00.'),
        (HEAD + "time: 1:30", 'job.yml:3: time: "1:30" could be hours or minutes.'),
        (HEAD + "ndoes: 2", 'job.yml:3: ndoes: unknown key. Did you mean "nodes"?'),
        (HEAD + "resources:\n  cpus: 1\n  mem: 4G", 'job.yml:5: resources.mem: unknown key. Did you mean "memory"?'),
        (HEAD + "outputs:\n- a\n- ../b", "job.yml:5: outputs.1: "),
        (HEAD + "time: 1h\ncheckpoint:\n  signal: USR1", "job.yml:4: checkpoint.before: is required."),
        (HEAD + "workdir: missing", "job.yml:3: workdir: "),
        ((HEAD + "\nprocs: x").replace("\n", "\r\n"), "job.yml:4: procs: "),
        (HEAD + "run: again", "job.yml:3: run: is also on line 2."),
        (HEAD + "env:\n  A: 1\n  A: 2", "job.yml:5: A: is also on line 4."),
        (HEAD + "env:\n  <<: {A: 1}\n  <<: {B: 2}", "job.yml:5: <<: is also on line 4."),
        (HEAD + "env:\n  A: {{ x }}", 'job.yml:4: text that begins with "{" needs quotes.'),
        (HEAD + "setup: !cmd", 'job.yml:3: YAML reads "!cmd" as a tag.'),
        (HEAD + "env:\n  A: !vault x", 'job.yml:4: YAML reads "!vault" as a tag. Name a Vault variable under secrets.'),
        (HEAD + "env: &a {A: *a}", "job.yml: it is nested too deeply, or an alias refers to itself."),
        (HEAD + "setup: echo \x1b[1m", "job.yml: it holds the control character U+001B."),
        (CLEAN.encode("cp1252"), "job.yml: this is not UTF-8 text"),
        ("", "job.yml: it holds 0 jobs."),
        ("echo hello", "job.yml:1: a job is a mapping"),
        pytest.param(HEAD + "#" * 2**20, "job.yml: a job file may hold 1 MiB at most.", id="too large"),
    ],
)
def test_a_refusal_names_file_line_and_cause(read, content, beginning):
    assert refusal(read, content).startswith(beginning)


@pytest.mark.parametrize(
    ("rest", "line", "advice"),
    [
        ("```", 3, "Remove Markdown's fences"),
        ("env:\n\tA: 1", 4, "Use spaces, not tabs."),
        ('setup: "grep \\d"', 3, "use single quotes."),
        ("setup: echo a: b", 3, 'put quotes around text that holds ": "'),
        ("setup: 'open\ntime: 1h", 4, "Look at line 3 too."),
        ("time:\xa01h\nprocs: 2", 4, "Line 3 holds a no-break space"),
        ("env:\n\xa0\xa0A: 1", 4, "Line 4 holds a no-break space"),
    ],
)
def test_a_slip_in_the_yaml_comes_with_advice(read, rest, line, advice):
    message = refusal(read, HEAD + rest)
    assert message.startswith(f"job.yml:{line}: ")
    assert advice in message


def test_aliases_cannot_expand_without_end(read):
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 10)}]" for n in range(1, 10)]
    assert "its aliases expand to more than" in refusal(read, "\n".join(["k0: &k0 x", *levels]))


def test_a_missing_file_or_a_folder(tmp_path):
    for path, problem in ((tmp_path / "job.yml", "No such file or directory"), (tmp_path, "Is a directory")):
        assert refusal(load, str(path), "", str, [], None) == f"{path}: {problem}."


def test_workdir_is_relative_to_the_job_file(read, tmp_path):
    (tmp_path / "my project/src").mkdir(parents=True)
    assert read(HEAD + "workdir: src", file="my project/job.yml")["workdir"] == "src"
    assert f"{tmp_path / 'src'} is not a folder" in refusal(read, HEAD + "workdir: src")


@pytest.mark.parametrize(
    ("setting", "key", "expected"),
    [
        ("procs=4", "procs", 4),
        ("time=", "time", None),
        ("resources.memory=64G", "resources", {"memory": "64G"}),
        ("env.B=[x=1.10]", "env", {"A": "1", "B": "[x=1.10]"}),
        ("env={B: 010}", "env", {"B": "010"}),
        ("outputs=[a, b]", "outputs", ["a", "b"]),
        ("run=[echo, no]", "run", ["echo", "no"]),
        ("run=[ -e a ] && echo a: b # c", "run", "[ -e a ] && echo a: b # c"),
        ("yarn.webhdfs=[http://a, http://b]", "yarn", {"webhdfs": ["http://a", "http://b"]}),
        ("yarn.queue=[a.b]", "yarn", {"queue": "[a.b]"}),
        ("setup={ a; }", "setup", "{ a; }"),
    ],
)
def test_set(read, setting, key, expected):
    assert read(HEAD + "time: 1h\nenv: {A: 1}", setting).get(key) == expected


@pytest.mark.parametrize(
    ("rest", "setting", "beginning"),
    [
        ("", "procs", '--set "procs": write KEY=VALUE'),
        ("time: 1h", "time=240", '--set time: "240" has no unit.'),
        ("", "resource.gpus=1", '--set resource: unknown key. Did you mean "resources"?'),
        ("matrix: [{a: 1}]", "matrix.b=2", "--set matrix.b: matrix is a list, which has no keys."),
        ("dml: {args: [1]}", "dml.args.rows=9", "--set dml.args.rows: args is a list, which has no keys."),
        ("", "outputs=[a", "--set outputs:1: "),
        ("resources: {cpus: x}", "resources.gpus=1", "job.yml:3: resources.cpus: "),
    ],
)
def test_a_refusal_blames_set_only_for_what_it_set(read, rest, setting, beginning):
    assert refusal(read, HEAD + rest, setting).startswith(beginning)
