"""What is valid YAML, or a valid inventory, and yet not what its writer meant."""

import re
import textwrap
import tracemalloc
from datetime import date

import pytest
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.plugin_utils._engine import site
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import load
from hypothesis import given
from hypothesis import strategies as st
from support.cluster import ROOT


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slips")

    def read(text, *settings, file="job.yml", **options):
        (folder / file).write_bytes(text.encode())
        try:
            return load(str(folder / file), "", lambda text: text * 5, list(settings), None, **options)[0]["spec"]
        except InvalidJob as error:
            return str(error).replace(f"{folder}/", "")

    return read


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("run:\n  echo starting\n  python3 train.py", 4, 'write "|"'),
        ("run: cd src\n  ./train", 3, 'write "|"'),
        ("run: cd src\n  $PYTHON train.py", 3, 'write "|"'),
        ("run: 'echo a\n  python3 train.py'", 3, 'write "|"'),
        ('run: "echo a\n  python3 train.py"', 3, 'write "|"'),
        ("run: train \\\n  --lr 1", 2, "escapes a space"),
        ("run: >\n  train \\\n  --lr 1", 3, "escapes a space"),
        ("run: >\n  train\n  # --lr 1\n  --epochs 2", 4, "the comment swallows it"),
        ("run: x\nsetup:\n  module load cuda\n  export A=1", 5, 'write "|"'),
        ("run: x\nhooks:\n  package:\n    make\n    make test", 6, 'write "|"'),
        ("run: x\noutputs:\n- a.txt\n  b.txt", 5, "mend its dash"),
        ("run:\n- train\n  - fast", 4, "mend its dash"),
        ("run: x\nenv: {HCA: mlx5_0,mlx5_1}", 3, "put a value with commas in quotes"),
        ("run: x\nenv: {CUDA_VISIBLE_DEVICES: 0,1}", 3, "put a value with commas in quotes"),
        ("run: x\nslurm: {partition: a,b}", 3, "put a value with commas in quotes"),
        ("run: x\nenv: {A:1}", 3, 'has no ": "'),
        ("run: [train, --gpus, 0,1]", 2, "splits an argument"),
        ("run: echo step #1 && exit 3", 2, 'from "#" on'),
        ("run: echo 'step # 1'", 2, 'from "#" on'),
        ("run: x\nenv:\n  COLOUR: #ff0000", 4, "put the whole text in quotes"),
        ("run: ! grep -q error log", 2, 'drops a "!"'),
        ('run: x\nenv: {PATH: "/x:$PATH"}', 3, 'export PATH="..." in setup'),
        ('run: x\nenv: {FLAGS: "${FLAGS} -g"}', 3, 'export FLAGS="..." in setup'),
        ("run: x\nenv: {PYTHONPATH: $HOME/lib}", 3, "in setup"),
        ("run: x\nmatrix: {PATH: [/bin, /x:$PATH]}", 3, "never expanded"),
        ("run: x\nmatrix: [{PATH: /x:$PATH}]", 3, "never expanded"),
        ("run: >\n  prepare  # first\n  && train", 3, "the comment swallows it"),
        (f"run: train --out=/{'x' * 70}\n  python3 evaluate.py", 3, 'write "|"'),
        ("run: train --fast\n  ./evaluate", 3, 'write "|"'),
        ("run: cd src\n  lr=1 train", 3, 'write "|"'),
        ("run: [python3, train.py\n  --fast]", 3, "mend its dash, comma"),
        ("run: x\nmatrix:\n  A:\n  - 1\n   -2", 6, "mend its dash"),
        ('run: echo "$A # 1"', 2, 'from "#" on'),
        ("run: x\nenv:\n  WORD: &abc1", 4, 'begins with "&"'),
    ],
)
def test_a_slip_stops_only_a_submit(read, text, line, advice, line_end):
    text = f"name: train\n{text}\n".replace("\n", line_end)
    message = read(text)
    assert message.startswith(f"job.yml:{line}: ") and advice in message and "\n" not in message
    assert read(text, is_launching=False)["name"] == "train"


@pytest.mark.parametrize(
    ("text", "run"),
    [
        ("run: train  # the usual\nprocs: 2 #two\n#time: 1h", "train"),
        ("run: train ## the usual", "train"),
        ("run: echo a#b $# ${#x}", "echo a#b $# ${#x}"),
        ("run: 'echo #1' #quoted", "echo #1"),
        ("run: #the script\n  train", "train"),
        ("run: train\n  --lr 1\n  -v\n  +seed=2\n  2>&1\n  | tee log", "train --lr 1 -v +seed=2 2>&1 | tee log"),
        ("run: make &&\n  train;\n  report", "make && train; report"),
        ("run: make\n\n  train", "make\ntrain"),
        ("run: train --lr\n  1e-4 --conf\n  a/b.yaml --tag\n  'a b'", "train --lr 1e-4 --conf a/b.yaml --tag 'a b'"),
        ("run: train\n  lr=0.1 +seed=1\n  model.depth=3", "train lr=0.1 +seed=1 model.depth=3"),
        (f"run: srun --comment={'x' * 70}\n  python3 a.py", f"srun --comment={'x' * 70} python3 a.py"),
        ("run: >-\n  echo 'a # b'\n  c", "echo 'a # b' c"),
        ("run: train\nbenchmark:\n  runs: 3 #few", "train"),
        ("run: >-\n  train\n  fast", "train fast"),
        ("run: >-\n  train \\\n    fast", "train \\\n  fast"),
        ("run: |-\n  echo #1\n  train", "echo #1\ntrain"),
        ('run: "make\\n\n  train"', "make\n train"),
        ("run: [train,fast]\nmatrix: {A: [1, 2,3]}", ["train", "fast"]),
        ("run: [train, '0,1']\nenv: {A: , B: $HOME, LD_LIBRARY_PATH: $ORIGIN/lib}", ["train", "0,1"]),
    ],
)
def test_what_is_meant_passes(read, text, run):
    assert read(f"name: train\n{text}\n")["run"] == run


@given(st.lists(st.sampled_from(["train", "a", "--lr", "x" * 30, "#1", "'", "\\", " ", "\n", "é"]), max_size=60))
def test_a_file_that_pyyaml_wrote_passes(read, words):
    text = " ".join(["echo", *words])
    in_c = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    for options in ({}, {"Dumper": in_c}, {"width": 120}, {"default_flow_style": True}):
        spec = read(yaml.dump([{"name": "a", "run": text, "env": {"A": text}}], **options))
        assert isinstance(spec, dict) and (spec["run"], spec["env"]) == (text, {"A": text})


def test_the_manual_and_the_examples_have_no_slips(read):
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    texts = [textwrap.dedent(text) for text in re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL)]
    texts += [path.read_text() for path in ROOT.glob("examples/**/*.yml")]
    jobs = [text for text in texts if re.search(r"^(- )?name: ", text, re.MULTILINE)]
    assert len(jobs) > 20
    assert [text for text in jobs if re.search('YAML (drops|joins|splits)|has no ": |never exp', str(read(text)))] == []


def test_set_is_held_to_the_same(read):
    assert "put a value with commas in quotes" in read("name: a\nrun: x", "env={A: 0,1}")
    assert read("name: a\nrun: x", "env.PATH=/x:$PATH").startswith("--set env.PATH: ")


def test_all_errors_come_at_once_in_the_order_of_their_lines(read):
    text = """\
        - name: a
          command: train
          tmie: 1h
          checkpoint: {before: 1m}
          resources: {cpus: x, memory: 4}
          parallel: 2
        - name: b
          run: echo #1
          procs: 0
          procs: 1
        - {name: c, run: x}
        - {name: c, run: x}
    """
    lines = read(textwrap.dedent(text), is_launching=False).splitlines()
    assert [" ".join(line.split()[:2]) for line in lines] == [
        *("job.yml:2: command:", "job.yml:3: tmie:", "job.yml:5: resources.cpus:", "job.yml:5: resources.memory:"),
        *("job.yml:6: parallel:", "job.yml:8: YAML", "job.yml:9: procs:", "job.yml:10: procs:", "job.yml:12: name:"),
    ]


def test_a_flood_of_errors_is_cut_short(read):
    lines = read("name: a\nrun: x\n" + "".join(f"key{number}: 1\n" for number in range(500))).splitlines()
    assert (len(lines), lines[-1]) == (21, "There are more.")


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        (f"run: [&a {'x' * 100_000}{', *a' * 2000}]", "its aliases expand to more than 16 MiB of text."),
        (f"run: [&a {{? {'x' * 100_000}: x}}{', *a' * 2000}]", "its aliases expand to more than 16 MiB of text."),
        (f"run: [&a {'x' * 100_000}{', *a' * 11}]", "may hold 1 MiB in all."),
        (f"run: {'[' * 100}{']' * 100}", "it is nested too deeply"),
        (f"run: x\nmatrix: {{A: [{'x' * 100_000}], B: {[*range(700)]}}}", "all points may hold 64 MiB."),
        (f"run: x\nmatrix: [{{A: &a {'x' * 100_000}{''.join(f', B{n}: *a' for n in range(11))}}}]", "1 MiB in all."),
    ],
    ids=["values", "keys", "arguments", "depth", "grid", "point"],
)
def test_a_small_file_cannot_take_much_memory(read, text, refusal):
    tracemalloc.start()
    message = read(f"name: a\n{text}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refusal in message and peak < 20 << 20


def test_the_limits_of_a_template_and_of_a_list(read):
    assert read("#" * 1_000_000, file="job.j2") == "job.j2: a template may render to 4 MiB at most."
    assert read("- &a {name: a}\n" + "- *a\n" * 10_000).startswith("One submit may hold 10,000 jobs")
    sweeps = [{"name": f"a{n}", "run": "x", "matrix": {"A": [*range(300)], "B": [*range(300)]}} for n in range(6)]
    assert "500,000 points in all" in read(yaml.dump(sweeps))


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"JOBYARD_BACKEND": "slurm"}, "does not read JOBYARD_BACKEND. Write jobyard_backend."),
        ({"Jobyard_backend": "slurm", "jobyard_backend": "host"}, "Write jobyard_backend."),
        ({"jobyardHome": "/x"}, "Write jobyard_home."),
        ({"jobyard_bakcend": "slurm"}, 'Did you mean "jobyard_backend"?'),
        ({"jobyard_env": {"PATH": "/x:$PATH"}}, "in jobyard_setup."),
    ],
)
def test_a_slip_in_the_inventory_is_refused(variables, advice):
    with pytest.raises(InvalidJob, match=re.escape(advice)):
        site.check_for_submit("login", variables, variables.get)


def test_variables_of_the_users_own_are_no_slips():
    variables = {"jobyard_version": "1", "jobyard_data_root": "/x", "jobyard_homes": "/y", "jobyard_home": "/y/a"}
    assert site.check_for_submit("login", variables, variables.get) is None


@pytest.mark.parametrize("value", [5349, 1.1, True, date(2024, 1, 2), ["a"]])
def test_a_secret_that_is_not_text_is_refused_unshown(value):
    with pytest.raises(InvalidJob, match=r"TOKEN is not text.*in quotes") as raised:
        site.secrets_of(["TOKEN"], lambda _: value)
    assert str(value) not in str(raised.value)
    assert site.secrets_of(["TOKEN"], lambda _: "012345") == {"TOKEN": "012345"}
