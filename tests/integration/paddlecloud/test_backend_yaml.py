"""Both formats of PaddleRec's backend.yaml."""

import shlex
import shutil

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud.job_conf import entries
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.cluster import ROOT
from support.paddlecloud import KEYS, flags_of

pytest_plugins = ["support.paddlecloud"]

BLOCK = {"backend_yaml": "backend.yaml"}
SECOND = """\
backend: "PaddleCloud"
cluster_type: {kind}  # 集群
config:
  fs_name: "afs://fs.example.com"
  fs_ugi: "me,MY-PASSWORD"
  output_path: ""
  train_data_path: /data
  afs_remote_mount_point: /mount
  paddle_version: 1.10
  communicator:
    FLAGS_rpc_retry_times: 9
submit:
  ak: ""
  sk: ""
  group: ""
  job_name: "9.ctr"
  start_cmd: "sh go.sh -m ./model.yaml"
  files: ./*.sh ./*.yaml
  nodes: 3
  k8s_trainers: 2
  k8s_cpu_cores: 6
  k8s_gpu_card: 4
  k8s_trainers: 2
  k8s_cpu_cores: 8
  k8s_ps_num: 5
"""
MODEL = """\
mode: {mode}
runner:
  - {{name: on_gpus, fleet_mode: collective, phases: [second]}}
  - {{name: on_cpus}}
phase:
  - {{name: first, thread_num: 12}}
  - {{name: second, thread_num: 2}}
"""


@pytest.fixture
def first(cloud):
    shutil.copytree(ROOT / "examples/paddlecloud/paddlerec", cloud.folder, dirs_exist_ok=True)
    return cloud


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_scripts_stages_share_its_variables_and_its_folder(first):
    script = """
        . "$engine_workspace/library.sh"
        package() {
            false
            here=$engine_temp_path
            mkdir "$here/sub"
            echo 'echo packaged' > "$here/sub/a.sh"
            ln -s "$engine_run_config" "$here/linked"
            g_submitfiles="sub/*.sh linked $engine_workspace/train.sh"
            g_run_cmd="sh a.sh"
            stamp=$RANDOM$RANDOM
        }
        before_submit_hook() {
            note "before ${stamp:+stamped} ${#engine_submit_sk}"
            echo 'cat linked' > "$here/late.sh"
            g_submitfiles="$g_submitfiles $here/late.sh"
            g_run_cmd="$g_run_cmd && sh late.sh && sh train.sh"
        }
        after_submit_hook() { note "after $JOB_NATIVE_ID"; }
    """
    first.write(**{"submit.sh": script.replace("\n", "\r\n"), "config.yaml": "model\n"})
    first.write(**{"library.sh": 'note() { echo "$1" >> "$MARKS/stages"; }'})
    job = {"paddlecloud": BLOCK, "hooks": {"before_submit": 'echo own >> "$MARKS/stages"; exit 0'}}
    record = first.run(**job)
    assert record["state"] == "succeeded"
    assert first.service.log(record["native_id"]) == "packaged\nmodel\nTrainer 0 of 2 would train for 3 epochs.\n"
    assert not first.submit(**job)["changed"]
    assert first.marked("stages") == ["own", "before stamped 13", f"after {record['native_id']}"]
    assert [secret for secret in (*KEYS.values(), "MY-PASSWORD") if secret.encode() in first.all_that_is_stored()] == []
    edit(first.folder / "submit.sh", '"sh a.sh"', '"sh -x a.sh"')
    assert first.submit(**job)["changed"]


def test_the_job_is_over_the_file_and_its_env_reaches_the_command(first):
    first.write(**{"train.sh": 'echo "$A $RANK/$WORLD_SIZE"'})
    record = first.run(paddlecloud={**BLOCK, "group": "mine"}, nodes=1, time="1h", env={"A": "$a"})
    flags = flags_of(first.service.calls("train")[0])
    assert [flags[name] for name in ("--group-name", "--mpi-wall-time", "--is-standalone")] == ["mine", "1:00:00", "0"]
    assert first.service.log(record["native_id"]) == "$a 0/1\n"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("submit.sh", 'g_run_cmd="sh train.sh"', "return 3", r"The package stage .*submit\.sh exited with 3"),
        ("submit.sh", "package()", "parcel()", "The package stage .* exited with 127"),
        ("submit.sh", "sh -n", "echo $engine_submit_sk; return 4; ", r"before_submit exited with 4\.\n\*{8}$"),
        ("submit.sh", 'g_run_cmd="sh train.sh"', "", "submit stage .* has not set g_run_cmd"),
        ("submit.sh", '"train.sh"', '"train.sh gone.py"', r"submit stage .* names gone\.py, which is missing"),
        ("submit.sh", '"train.sh"', '"$engine_workspace/gone.py"', r"package stage .*gone\.py: No such file"),
        ("submit.sh", '"train.sh"', '"train.sh ./train.sh"', r"Two of the files are named train\.sh"),
        ("backend.yaml", "/submit.sh", "/gone.sh", r"gone\.sh: No such file"),
        ("backend.yaml", "/config.ini", "/gone.ini", r"gone\.ini: No such file"),
        ("backend.yaml", "workspace: .", "workspace: gone", "is not a folder. workdir can take its place"),
        ("backend.yaml", "nodes: 2", "nodes: two", r"backend\.yaml:11: engine\.submit\.nodes: expected a whole"),
        ("backend.yaml", "PaddleCloud", "Kubernetes", 'is for the backend "Kubernetes"'),
        ("backend.yaml", "  backend:", "\tbackend:", "Use spaces, not tabs"),
        ("config.ini", "\n", "\r", "bare carriage return"),
        ("backend.yaml", "engine:", "motor:", "none of PaddleRec's formats"),
        ("backend.yaml", "MY-SECRET-KEY", "MY-SECRET-KEY: a", r"backend\.yaml:15: mapping values"),
    ],
)
def test_a_fault_is_named_and_nothing_is_submitted(first, file, old, new, message):
    edit(first.folder / file, old, new)
    with pytest.raises(InvalidJob, match=message) as refusal:
        first.submit(paddlecloud=BLOCK)
    assert KEYS["sk"] not in str(refusal.value)
    assert first.service.calls("train") == []


def test_a_file_of_the_job_confs_name_is_not_confused_with_it(first):
    first.write(**{"own/config.ini": "own\n", "train.sh": "cat config.ini; echo $EPOCHS"})
    edit(first.folder / "submit.sh", '"train.sh"', '"train.sh $engine_workspace/own/config.ini"')
    assert first.service.log(first.run(paddlecloud=BLOCK)["native_id"]) == "own\n3\n"


def test_what_the_package_stage_prints_is_masked(first, capsys):
    edit(first.folder / "submit.sh", "    cp ", '    echo "$engine_submit_sk"; grep ugi "$engine_submit_config"; cp ')
    first.lead(paddlecloud=BLOCK, check=True)
    assert capsys.readouterr().out == "********\nfs_ugi=********\n"


def test_workdir_takes_the_workspaces_place(first):
    edit(first.folder / "backend.yaml", "workspace: .", "workspace: /home/someone/else")
    assert first.run(paddlecloud=BLOCK, workdir=".")["state"] == "succeeded"


K8S = "--k8s-priority high --wall-time 2000:00:00 --k8s-trainers 2 --k8s-cpu-cores 8"
SERVERS = f"{K8S} --k8s-ps-num 5 --k8s-ps-cores 2 --distribute-job-type PSERVER"
GPUS = f"{K8S} --k8s-gpu-cards 4 --distribute-job-type NCCL2"
MPI = "--mpi-priority high --mpi-wall-time 2000:00:00 --mpi-nodes 3 --permission group"


@pytest.mark.parametrize(
    ("kind", "mode", "fields", "flags", "threads"),
    [
        ("mpi", "on_cpus", {}, MPI, "12"),
        ("k8s", "on_cpus", {}, SERVERS, "12"),
        ("k8s", "[on_gpus]", {}, GPUS, "2"),
        ("k8s", "none", {}, SERVERS, None),
        ("k8s", "none", {"resources": {"gpus": 4}}, GPUS, None),
    ],
)
def test_the_second_format_gives_paddlerecs_request(cloud, kind, mode, fields, flags, threads):
    cloud.write(**{"backend.yaml": SECOND.format(kind=kind), "model.yaml": MODEL.format(mode=mode), "go.sh": ""})
    ticket = cloud.lead(paddlecloud=BLOCK, check=True, **fields)
    request = ticket["record"]["request"]
    shared = "--group-name research --job-version paddle-fluid-v1.7.1 --is-standalone 0 --job-conf config.ini --json"
    assert flags_of(shlex.split(request["command"])) == {
        **flags_of(f"{flags} {shared} --files before_hook.sh go.sh model.yaml".split()),
        "--job-name": f"j9_ctr-{ticket['record']['key'][:12]}",
        "--start-cmd": "sh go.sh -m ./model.yaml",
    }
    conf = entries(request["job_conf"])
    expected = {"CPU_NUM": threads, "FLAGS_rpc_retry_times": "9", "PADDLEREC_CLUSTER_TYPE": kind.upper()}
    expected |= {"train_data_path": "/data"} if kind == "mpi" else {"AFS_REMOTE_MOUNT_POINT": "/mount"}
    keys = [*expected, "train_data_path", "AFS_REMOTE_MOUNT_POINT", "output_path", "force_reuse_output_path"]
    assert {key: conf.get(key) for key in keys} == dict.fromkeys(keys) | expected
    warnings = ticket["warning"].splitlines()
    assert warnings[0] == "backend.yaml: submit.k8s_cpu_cores on line 24 replaces that on line 21."
    assert ["no model says" in warning for warning in warnings[1:]] == [True] * (mode == "none" and not fields)


def test_the_second_format_runs_as_a_worker_after_installing_paddlerec(cloud):
    cloud.write(**{"backend.yaml": SECOND.format(kind="mpi"), "go.sh": "echo $PADDLE_PADDLEREC_ROLE"})
    cloud.write(**{"bin/pip": '#!/bin/sh\necho "pip $*"'})
    (cloud.folder / "bin/pip").chmod(0o755)
    cloud.service.set(environment={"PATH": f"{cloud.folder}/bin:/usr/bin:/bin"})
    job_id = cloud.run(paddlecloud=BLOCK)["native_id"]
    assert cloud.service.log(job_id).splitlines() == [
        "pip install paddle-rec==1.8.5.1",
        "pip uninstall -y paddlepaddle",
        "pip install paddlepaddle==1.10",
        "WORKER",
    ]
    assert 'fs_ugi="me,MY-PASSWORD"' in (cloud.service.job(job_id) / "conf").read_text()
    assert b"MY-PASSWORD" not in cloud.all_that_is_stored()


@pytest.mark.parametrize(("files", "message"), [("*.py", r'"\*\.py" matches no file'), ("*/a", "Two of the files")])
def test_the_second_formats_files_must_exist_and_differ_in_name(cloud, files, message):
    cloud.write(**{"backend.yaml": SECOND.format(kind="mpi") + f'  files: "{files}"', "x/a": "", "y/a": ""})
    with pytest.raises(InvalidJob, match=f"The package stage .*{message}"):
        cloud.submit(paddlecloud=BLOCK)
    assert cloud.service.calls("job") == []
