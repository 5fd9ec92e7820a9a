"""A stand-in for PaddleCloud and its client, neither of which can be had: `paddlecloud.py FOLDER job ...`.

It takes only the flags that public scripts give to each verb, and turns down any other as the public 2018 client does.
It really runs what was uploaded, a folder for each node.
FOLDER/service.json holds `accounts`, the nodes' `environment`, and `faults` by verb. In a fault, `copies` is
how often the verb takes effect, `until` a file to wait for after that, and `stdout`, `stderr` and `exit` the reply.
"""

import argparse
import configparser
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

SERVICE_KEYS = {"storage_type", "fs_name", "fs_ugi", "output_path", "force_reuse_output_path"}
SERVICE_KEYS |= {"train_data_path", "test_data_path", "thirdparty_path"}
ENDED = ("success", "fail", "killed")


class Refusal(Exception):
    pass


class Parser(argparse.ArgumentParser):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options, allow_abbrev=False)

    def error(self, message):
        print(f"{self.prog}: error: {message}")
        self.print_help(sys.stderr)
        sys.exit(2)

    def parse_args(self, arguments):
        options, unknown = self.parse_known_args(arguments)
        if unknown:
            print(f"error: unknown option '{' '.join(unknown)}'")
            self.print_help()
            sys.exit(1)
        return options


def shaped(pattern):
    def check(text):
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"{text} does not match {pattern}")
        return text

    return check


def add_train_flags(train):
    wall_time, memory = shaped(r"\d+:[0-5]\d:[0-5]\d"), shaped(r"\d+[KMG]i")
    train.add_argument("--job-name", required=True, type=shaped(r"[A-Za-z][A-Za-z0-9_-]*"))
    train.add_argument("--start-cmd", required=True)
    train.add_argument("--job-conf", required=True)
    train.add_argument("--group-name", required=True)
    train.add_argument("--json", action="store_true")
    train.add_argument("--is-standalone", choices=["0", "1"], default="1")
    train.add_argument("--distribute-job-type", choices=["NCCL2", "PSERVER"])
    train.add_argument("--files", nargs="+", default=[])
    train.add_argument("--mpi-priority", choices=["low", "normal", "high", "veryhigh"])
    train.add_argument("--k8s-priority", choices=["low", "normal", "high"])
    kinds = {
        str: "cluster-name job-version image-addr job-remark k8s-gpu-type permission algo-id",
        int: "mpi-nodes k8s-trainers k8s-cpu-cores k8s-gpu-cards k8s-ps-num k8s-ps-cores "
        "slurm-nodes slurm-gpu-pnode slurm-task-pnode",
        wall_time: "wall-time mpi-wall-time k8s-wall-time",
        memory: "mpi-memory k8s-memory k8s-ps-memory",
    }
    for kind, names in kinds.items():
        for name in names.split():
            train.add_argument(f"--{name}", type=kind)


def parser():
    top = Parser("paddlecloud")
    job = top.add_subparsers(required=True).add_parser("job")
    job.add_argument("--ak")
    job.add_argument("--sk")
    verbs = job.add_subparsers(dest="verb", required=True)
    for name in ("state", "info", "kill"):
        verbs.add_parser(name).add_argument("id")
    listing = verbs.add_parser("list").add_mutually_exclusive_group()
    listing.add_argument("--size", type=int, default=10)
    listing.add_argument("--job-name")
    add_train_flags(verbs.add_parser("train"))
    return top


def as_rows(jobs):
    lines = []
    for number, job in enumerate(jobs, 1):
        lines += [f"{'*' * 27} {number}. row {'*' * 27}", *(f"{key:>10}: {value:<40}" for key, value in job.items())]
    return "\n".join(lines) or "No data."


def write(path, text):
    draft = path.with_name(f".{os.getpid()}")
    draft.write_text(text)
    draft.replace(path)


class Service:
    def __init__(self, folder):
        self.folder = folder
        self.settings = json.loads((folder / "service.json").read_text())

    def account(self, options):
        config = configparser.RawConfigParser()
        config.read(Path.home() / ".paddlecli/config")
        ak, sk = (getattr(options, key) or config.get("token", f"user_{key}", fallback="") for key in ("ak", "sk"))
        if self.settings["accounts"].get(ak) != sk:
            raise Refusal(f"authentication failed for ak={ak} sk={sk}")
        return ak

    def job(self, options):
        path = self.folder / "jobs" / options.id
        if not path.exists():
            raise Refusal(f"{options.id} does not exist")
        return path

    def train(self, options):
        for name in (options.job_conf, *options.files):
            if not Path(name).is_file():
                sys.exit(f"IOError: no such file: {name}")
        job = self.folder / f"job-{os.urandom(8).hex()}"
        (job / "files").mkdir(parents=True)
        for name in options.files:
            shutil.copy(name, job / "files")
        shutil.copy(options.job_conf, job / "conf")
        write(job / "request", json.dumps({**vars(options), "account": self.account(options), "at": time.time()}))
        write(job / "state", "queue")
        job = job.rename(self.folder / "jobs" / job.name)
        with (job / "errors").open("w") as errors:
            argv = [sys.executable, "-IS", __file__, self.folder, "--run", job]
            subprocess.Popen(argv, cwd="/", stdout=errors, stderr=errors, start_new_session=True)
        print("Packing the files\nUploading {1/1}\nThe job has been submitted")
        return {"groupName": options.group_name, "jobId": job.name, "userId": "u-1"}

    def state(self, options):
        return {"jobStatus": (self.job(options) / "state").read_text(), "usedTime": "0:00:01"}

    def info(self, options):
        logs = sorted(self.job(options).glob("trainer-*.log"), reverse=True)  # Scripts do not rely on the order.
        trainers = [{"resourceName": f"{options.id}-{log.stem}", "logUrl": log.as_uri()} for log in logs]
        return {"jobId": options.id, "trainerList": trainers}

    def kill(self, options):
        if self.state(options)["jobStatus"] in ENDED:
            raise Refusal(f"{options.id} has ended")
        (self.job(options) / "kill").touch()
        return {}

    def list(self, options):
        requests = {job: json.loads((job / "request").read_text()) for job in (self.folder / "jobs").iterdir()}
        rows = [
            {"jobId": job.name, "jobName": request["job_name"], "jobStatus": (job / "state").read_text()}
            for job, request in sorted(requests.items(), key=lambda pair: -pair[1]["at"])
            if options.job_name in (None, request["job_name"])
        ]
        return rows[: options.size]

    def answer(self, options):
        if any(name.lower() in ("http_proxy", "https_proxy") for name in os.environ):
            sys.exit("Error occurred: Max retries exceeded (Caused by ProxyError)")
        try:
            self.account(options)
            data = getattr(self, options.verb)(options)
        except Refusal as refusal:
            if options.verb not in ("train", "kill"):
                sys.exit(f"Error occurred: {refusal}")
            data = {"code": 403, "message": str(refusal)}
        return as_rows(data) if options.verb == "list" else json.dumps(data, indent=4)

    def call(self, arguments):
        with (self.folder / "calls").open("a") as calls:
            calls.write(json.dumps(arguments) + "\n")
        with (self.folder / "command-lines").open("ab") as seen_by_ps:
            seen_by_ps.write(Path("/proc/self/cmdline").read_bytes())
        options = parser().parse_args(arguments)
        fault = self.settings["faults"].get(options.verb, {})
        answers = [self.answer(options) for _ in range(fault.get("copies", 1))]
        while "until" in fault and not Path(fault["until"]).exists():
            time.sleep(0.05)
        print(fault["stdout"] if "stdout" in fault else answers[-1])
        print(fault.get("stderr", ""), end="", file=sys.stderr)
        sys.exit(fault.get("exit", 0))

    def run(self, job):
        while (self.folder / "hold").exists() and not (job / "kill").exists():
            time.sleep(0.05)
        trainers, servers = self.start_nodes(job) if not (job / "kill").exists() else ([], [])
        write(job / "state", "running" if trainers else "killing")
        while not (job / "kill").exists():
            exit_codes = [trainer.poll() for trainer in trainers]
            if any(exit_codes) or None not in exit_codes:
                break
            time.sleep(0.05)
        for node in (node for node in trainers + servers if node.poll() is None):
            os.killpg(node.pid, signal.SIGKILL)
        write(job / "state", "killed" if (job / "kill").exists() else "fail" if any(exit_codes) else "success")

    def start_nodes(self, job):
        request = json.loads((job / "request").read_text())
        count = request["mpi_nodes"] or request["k8s_trainers"] or request["slurm_nodes"] or 1
        conf = re.findall(r"^(\w+)=\"?(.*?)\"?$", (job / "conf").read_text(errors="replace"), re.MULTILINE)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        shared = {
            **self.settings["environment"],
            **{key: value for key, value in conf if key not in SERVICE_KEYS},
            "PADDLE_TRAINERS": ",".join(f"127.0.0.{2 + rank}" for rank in range(count)),
            "PADDLE_TRAINERS_NUM": str(count),
            "PADDLE_PORT": str(port),
        }
        script = (
            'set -e; [ ! -f before_hook.sh ] || sh before_hook.sh; sh -c "$0"; [ ! -f end_hook.sh ] || sh end_hook.sh'
        )

        def start(role, number, address):
            folder = shutil.copytree(job / "files", job / f"{role.lower()}-{number}")
            own = {"TRAINING_ROLE": role, "PADDLE_TRAINER_ID": str(number), "POD_IP": f"127.0.0.{address}"}
            with folder.with_suffix(".log").open("w") as log:
                argv = ["sh", "-c", script, request["start_cmd"]]
                return subprocess.Popen(argv, cwd=folder, env=shared | own, stdout=log, stderr=log, process_group=0)

        servers = [start("PSERVER", number, 102 + number) for number in range(request["k8s_ps_num"] or 0)]
        return [start("TRAINER", number, 2 + number) for number in range(count)], servers


if __name__ == "__main__":
    service = Service(Path(sys.argv[1]))
    service.run(Path(sys.argv[3])) if sys.argv[2:3] == ["--run"] else service.call(sys.argv[2:])
