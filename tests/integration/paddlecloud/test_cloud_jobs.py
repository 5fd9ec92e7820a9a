"""Jobs with `run`, on the stand-in for PaddleCloud."""

import json
import shlex

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict, InvalidJob, Unavailable
from support.paddlecloud import KEYS, flags_of
from support.target import ending, until

pytest_plugins = ["support.paddlecloud"]

AWKWARD = 'it\'s "so" $HOME `id` ${#a} {{ x }} {%s} \\n é\n* ; #'
CONF = '# Of mine\nfs_name="afs://fs.example.com"\nfs_ugi="me,hunter2"  # Mine\n#fs_ugi=old,hunter1\nEPOCHS=3\n'


def test_a_workdir_arrives_whole_and_text_as_typed(cloud):
    cloud.write(**{"a/part.txt": "a\n", "b/c d/part.txt": "b\n", "b/go": "#!/bin/sh\necho went\n"})
    cloud.write(**{"before_hook.sh": "echo before", "end_hook.sh": "echo end"})
    (cloud.folder / "b/go").chmod(0o755)
    (cloud.folder / "link").symlink_to("a/part.txt")
    cloud.variables["jobyard_setup"] = "export FIRST=site"
    record = cloud.run(
        workdir=".",
        nodes=2,
        env={"TYPED": AWKWARD},
        setup=f"export SET_UP=$FIRST{shlex.quote(AWKWARD)}\ncd /",
        run=f'cat link b/*/part.txt; b/go; printf "%s|" "$TYPED" "$SET_UP" {shlex.quote(AWKWARD)}\n'
        'echo "$RANK/$WORLD_SIZE $MASTER_ADDR" $(cat "$JOB_HOSTFILE")',
    )
    assert ending(record) == ("succeeded", None, 0)
    assert [job.name for job in cloud.service.jobs()] == [record["native_id"]]
    for rank in (0, 1):
        assert cloud.service.log(record["native_id"], f"trainer-{rank}") == (
            f"before\na\nb\nwent\n{AWKWARD}|site{AWKWARD}|{AWKWARD}|{rank}/2 127.0.0.2 127.0.0.2 127.0.0.3\nend\n"
        )
        log = cloud.service.job(record["native_id"]) / f"trainer-{rank}.log"
        assert cloud.output(str(rank)).decode() == f"Log: {log.as_uri()}\n"


@pytest.mark.parametrize(
    ("fields", "state", "log"),
    [
        ({"run": ["printf", "%s|", "a b", "$HOME"]}, "succeeded", "a b|$HOME|"),
        ({"run": "echo $A", "setup": "export A=1; exit 0"}, "succeeded", "1\n"),
        ({"run": "echo ran", "setup": "false; echo on"}, "failed", ""),
        ({"run": "echo ran", "setup": "kill $$; sleep 1"}, "failed", ""),
        ({"run": "false | cat; echo on"}, "failed", ""),
    ],
)
def test_setup_and_run_behave_as_on_hosts(cloud, fields, state, log):
    record = cloud.run(**fields)
    assert (record["state"], cloud.service.log(record["native_id"])) == (state, log)


@pytest.mark.parametrize(
    ("fields", "node", "log"),
    [
        ({}, 0, "none"),
        ({"procs": 1}, 0, "0"),
        ({"nodes": 2, "setup": "export MASTER_PORT=7"}, 1, "0 2 1 127.0.0.2 7"),
        ({"nodes": 2, "env": {"PET_MASTER_PORT": 8}, "setup": "export PET_MASTER_ADDR=fast"}, 1, "0 2 1 fast 8"),
    ],
)
def test_local_rank_and_torchruns_variables_are_as_on_hosts(cloud, fields, node, log):
    run = "echo ${LOCAL_RANK-none} $PET_NNODES $PET_NODE_RANK $PET_MASTER_ADDR $PET_MASTER_PORT"
    assert cloud.service.log(cloud.run(run=run, **fields)["native_id"], f"trainer-{node}") == f"{log}\n"


def test_a_parameter_server_runs_the_command_without_a_rank(cloud):
    run = 'echo "$TRAINING_ROLE ${RANK-none}" >> "$MARKS/roles"\n'
    run += 'until [ $(wc -l < "$MARKS/roles") = 2 ]; do sleep .1; done'
    assert cloud.run(run=run, paddlecloud={"cluster_type": "k8s", "ps_nodes": 1})["state"] == "succeeded"
    assert sorted(cloud.marked("roles")) == ["PSERVER none", "TRAINER 0"]


BIG = {"nodes": 3, "time": "1d12h30m", "resources": {"cpus": 4, "gpus": 8, "memory": "1.5G"}}
K8S = "--k8s-trainers 3 --k8s-cpu-cores 4 --k8s-gpu-cards 8 --k8s-memory 1536Mi"


@pytest.mark.parametrize(
    ("fields", "block", "flags"),
    [
        ({}, {}, "--mpi-nodes 1 --is-standalone 1"),
        (
            {"nodes": 2, "time": "90s", "resources": {"memory": "16G"}},
            {"priority": "veryhigh", "version": "v1", "cluster": "c"},
            "--mpi-nodes 2 --mpi-wall-time 0:01:30 --mpi-memory 16Gi --mpi-priority veryhigh --job-version v1 "
            "--cluster-name c --is-standalone 0",
        ),
        (
            BIG,
            {"cluster_type": "k8s", "gpu_type": "v100", "image": "i", "priority": "low"},
            f"{K8S} --wall-time 36:30:00 --k8s-gpu-type v100 --image-addr i --k8s-priority low --is-standalone 0 "
            "--distribute-job-type NCCL2",
        ),
        (
            {},
            {"cluster_type": "k8s", "ps_nodes": 2, "ps_cpus": 3, "ps_memory": "2G"},
            "--k8s-trainers 1 --k8s-ps-num 2 --k8s-ps-cores 3 --k8s-ps-memory 2Gi --is-standalone 0 "
            "--distribute-job-type PSERVER",
        ),
        (
            {"nodes": 2, "time": "4h", "resources": {"gpus": 8}},
            {"cluster_type": "slurm"},
            "--slurm-nodes 2 --slurm-gpu-pnode 8 --slurm-task-pnode 1 --wall-time 4:00:00 --distribute-job-type NCCL2",
        ),
        ({}, {"cluster_type": "slurm"}, "--slurm-nodes 1 --slurm-task-pnode 1 --is-standalone 1"),
        (
            {},
            {"extra_args": ["--algo-id", "a 1", "--is-standalone", 0]},
            "--mpi-nodes 1 --algo-id a 1 --is-standalone 0",
        ),
    ],
)
def test_fields_become_flags_that_the_client_takes(cloud, fields, block, flags):
    record = cloud.submit(run="true", paddlecloud=block, **fields)
    (call,) = cloud.service.calls("train")
    assert flags_of(call) == {
        **flags_of(f"{flags} --group-name research --json --files jobyard-start.sh --job-conf config.ini".split()),
        "--job-name": f"job-{record['key'][:12]}",
        "--start-cmd": "bash jobyard-start.sh",
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"retry": {"lost": 1}}, "retry: this needs jobyard's supervisor"),
        ({"time": "1h", "checkpoint": {"before": "1m"}}, "checkpoint: "),
        ({"procs": 2}, "procs: .*launcher"),
        ({"after": ["prep"]}, "after: this needs"),
        ({"matrix": {"A": [1]}}, "matrix: this needs"),
        ({"parallel": 2}, "parallel: "),
        ({"benchmark": {}}, "benchmark: this needs jobyard's supervisor"),
        ({"secrets": ["TOKEN"]}, "secrets: "),
        ({"pin": {"A": "/"}}, "pin: "),
        ({"chdir": "/"}, "chdir: "),
        ({"resume": True}, "resume: "),
        ({"outputs": ["a"]}, "outputs: .*output_path"),
        ({"nodes": "all"}, 'nodes: "all"'),
        ({"if_active": "queue"}, 'if_active: "queue"'),
        ({"framework": "tensorflow"}, 'framework: "tensorflow"'),
        ({"framework": "lightning"}, 'framework: "lightning"'),
        ({"framework": "accelerate"}, 'framework: "accelerate"'),
        ({"resources": {"gpus": 1}}, "resources.gpus: cluster_type mpi has no flag"),
        ({"paddlecloud": {"cluster_type": "slurm", "priority": "low"}}, "paddlecloud.priority: cluster_type slurm"),
        ({"paddlecloud": {"cluster_type": "k8s", "priority": "veryhigh"}}, "only MPI"),
        ({"paddlecloud": {"cluster_type": "k8s", "ps_cpus": 2}}, "needs ps_nodes"),
        ({"paddlecloud": {"sk": "hunter2"}}, "ak and sk go together"),
        ({"paddlecloud": {"extra_args": ["--sk=hunter2"]}}, "--sk cannot be passed on"),
        ({"paddlecloud": {"extra_args": ["--algo-id 7"]}}, "are one item"),
        ({"paddlecloud": {"config": "fs_ugi=me,hunter2"}}, "expected a mapping"),
        ({"paddlecloud": {"config": {"fs_ugi": 'me,"hunter2'}}}, "config.fs_ugi: holds a line break or a double"),
        ({"paddlecloud": {"job_conf": "absent.ini"}}, "paddlecloud.job_conf: .*absent.ini: No such file"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(cloud, fields, message):
    with pytest.raises(InvalidJob, match=message) as refusal:
        cloud.submit(run="true", **fields)
    assert "hunter2" not in str(refusal.value)
    assert cloud.service.calls("job") == []


def test_a_missing_client_is_named(cloud):
    with pytest.raises(Unavailable, match=r"The client no-client is missing .* paddlecloud\.client"):
        cloud.submit(run="true", paddlecloud={"client": "no-client"})
    assert not cloud.stored().path.exists()


def test_a_repeat_submits_nothing_and_cancel_kills(cloud):
    (cloud.service.path / "hold").touch()
    first = cloud.submit(run=until("never"))
    assert (cloud.record()["state"], cloud.record()["message"]) == ("pending", "queued")
    (cloud.service.path / "hold").unlink()
    cloud.service.await_states("running")
    with pytest.raises(Conflict, match="priority"):
        cloud.submit(run=until("never"), paddlecloud={"priority": "low"})
    repeat = cloud.submit(run=until("never"))
    assert (repeat["changed"], repeat["state"], repeat["native_id"]) == (False, "running", first["native_id"])
    with pytest.raises(Conflict, match="EPOCHS"):
        cloud.submit(run=until("never"), paddlecloud={"config": {"EPOCHS": 2}})
    assert [record["state"] for record in cloud.cancel()] == ["cancelled"]
    assert cloud.service.states() == {first["native_id"]: "killed"}


def test_replace_kills_the_active_job_and_success_is_not_repeated(cloud):
    cloud.submit(run=until("never"))
    assert cloud.run(run="true", if_active="replace")["state"] == "succeeded"
    assert not cloud.submit(run="true")["changed"]
    assert list(cloud.service.states().values()) == ["killed", "success"]


def test_the_stages_run_in_order_and_a_failure_names_its_own(cloud):
    cloud.write(**{"a.txt": ""})
    with pytest.raises(InvalidJob, match=r"hooks\.before_submit exited with 3"):
        cloud.submit(run="true", hooks={"before_submit": "exit 3"})
    assert cloud.service.jobs() == []
    hooks = {"before_submit": "echo made >> a.txt", "after_submit": 'echo "$JOB_NATIVE_ID"; exit 4'}
    for again in (False, True):
        ticket = cloud.lead(run="cat a.txt", workdir=".", hooks=hooks, again=again)
        job_id = cloud.wait()["native_id"]
        assert ticket["warning"] == f"hooks.after_submit exited with 4.\n{job_id}"
        assert cloud.service.log(job_id) == "made\n"


def test_the_job_conf_is_config_over_the_file_over_the_inventory(cloud):
    cloud.write(**{"conf.ini": "\ufeff" + CONF.replace("\n", "\r\n")})
    cloud.defaults["config"] = {"fs_name": "afs://site", "output_path": "/site"}
    ticket = cloud.lead(
        run="echo $EPOCHS $TEXT", paddlecloud={"job_conf": "conf.ini", "config": {"EPOCHS": 5, "TEXT": "{{ x }}"}}
    )
    job_id = cloud.wait()["native_id"]
    sent = (cloud.service.job(job_id) / "conf").read_text()
    assert sent == CONF.replace("EPOCHS=3\n", 'output_path="/site"\nEPOCHS=5\nTEXT="{{ x }}"\n')
    assert cloud.service.log(job_id) == "5 {{ x }}\n"
    assert not ticket["warning"]


@pytest.mark.parametrize(
    ("block", "warns"),
    [
        ({"job_conf": "conf.ini"}, True),
        ({"config": {"force_reuse_output_path": "yes", "output_path": "/out"}}, True),
        ({"job_conf": "conf.ini", "config": {"force_reuse_output_path": False}}, False),
    ],
)
def test_reusing_the_output_path_gives_a_warning(cloud, block, warns):
    cloud.write(**{"conf.ini": "force_reuse_output_path = 'True' # Beware\noutput_path=/out"})
    ticket = cloud.lead(run="true", paddlecloud=block, check=True)
    assert ticket["warning"] == "force_reuse_output_path is on, so PaddleCloud deletes /out first." * warns
    assert ("True" in ticket["record"]["request"]["job_conf"]) == warns
    assert cloud.service.calls("job") == []


@pytest.mark.parametrize("origin", ["job", "inventory"])
@pytest.mark.parametrize(("has_config", "is_wrapped"), [(True, False), (False, False), (False, True)])
def test_credentials_are_used_but_never_shown_or_kept(cloud, origin, has_config, is_wrapped):
    if is_wrapped:
        cloud.service.wrap_client()
    if not has_config:
        cloud.service.user_config.unlink()
    cloud.write(**{"conf.ini": CONF})
    given = {**KEYS, "config": {"afs_ugi": "you,hunter3"}}
    cloud.defaults |= given if origin == "inventory" else {}
    job = {
        "run": until("end"),
        "workdir": ".",
        "paddlecloud": {"job_conf": "conf.ini", **(given if origin == "job" else {})},
    }
    replies = [cloud.lead(**job, check=True), cloud.lead(**job)]
    cloud.mark("end")
    record = cloud.wait()

    assert record["state"] == "succeeded"
    sent = cloud.service.job(record["native_id"])
    assert cloud.service.request(sent.name)["account"] == KEYS["ak"]
    assert (sent / "conf").read_text() == CONF + 'afs_ugi="you,hunter3"\n'
    assert not (sent / "trainer-0/conf.ini").exists()
    is_shown = KEYS["sk"] in (cloud.service.path / "command-lines").read_text()
    assert (is_shown, "command line" in replies[1]["warning"]) == (is_wrapped, is_wrapped)
    seen = json.dumps([record, *({**reply, "common": None} for reply in replies)]).encode() + cloud.all_that_is_stored()
    assert [secret for secret in (*KEYS.values(), "hunter") if secret.encode() in seen] == []


def test_a_new_password_is_the_same_job(cloud):
    cloud.write(**{"conf.ini": CONF})
    job = {"run": "true", "workdir": ".", "paddlecloud": {"job_conf": "conf.ini"}}
    record = cloud.run(**job)
    assert cloud.service.request(record["native_id"])["account"] == "own-ak"
    cloud.write(**{"conf.ini": CONF.replace("hunter2", "other")})
    assert not cloud.submit(**job)["changed"]
    cloud.write(**{"conf.ini": CONF.replace("EPOCHS=3", "EPOCHS=4")})
    assert cloud.submit(**job)["changed"]


def test_other_back_ends_neither_store_nor_count_the_block(cloud):
    cloud.write(**{"conf.ini": CONF})
    cloud.defaults |= KEYS
    cloud.variables["jobyard_backend"] = "host"
    cloud.run(run="true", paddlecloud={"job_conf": "conf.ini", **KEYS})
    assert not cloud.submit(run="true")["changed"]
    assert [secret for secret in (*KEYS.values(), "hunter") if secret.encode() in cloud.all_that_is_stored()] == []
