import base64
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._environments import warden
from ansible_collections.jobyard.core.plugins.module_utils._environments.image import tags
from ansible_collections.jobyard.core.plugins.module_utils._environments.image.fields import mount_in, reference_in
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import parse
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.site import fit_to_target, site_of

DIGEST = "sha256:" + "a" * 64
JOB = {"name": "job", "run": "true", "image": "docker://ubuntu"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("ubuntu", "docker.io/library/ubuntu:latest"),
        ("ubuntu:24.04", "docker.io/library/ubuntu:24.04"),
        ("pytorch/pytorch:2.5.1-cuda12.4", "docker.io/pytorch/pytorch:2.5.1-cuda12.4"),
        ("nvcr.io/nvidia/pytorch:24.10-py3", "nvcr.io/nvidia/pytorch:24.10-py3"),
        ("localhost/a", "localhost/a:latest"),
        ("registry:5000/a/b/c:V1", "registry:5000/a/b/c:V1"),
        (f"ghcr.io/a:1@{DIGEST}", f"ghcr.io/a@{DIGEST}"),
    ],
)
def test_a_reference_is_completed_as_docker_would(typed, meant):
    assert str(reference_in(f"docker://{typed}")) == meant


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("/a", ("/a", "/a", False)), ("~/a:ro", ("~/a", "~/a", True)), ("/a,b:/c:rw", ("/a,b", "/c", False))],
)
def test_a_mount_is_read(typed, meant):
    assert mount_in(typed) == meant


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"image": "python:3.12"}, "image: does not say where the image is. Write docker://python:3.12."),
        ({"image": "train.sif"}, "begin it with / or ~"),
        ({"image": "docker://Org/Train"}, "in lower case"),
        ({"image": "docker://--privileged"}, "is not an image"),
        ({"image": "docker://me:hunter2@ghcr.io/a"}, "^image: only a digest can follow @(?!.*hunter2)"),
        ({"mounts": ["$SCRATCH"]}, "variables are not expanded"),
        ({"mounts": ["/a:/b:z"]}, "is not a mount"),
        ({"mounts": ["/"]}, "would hide the whole image"),
        ({"image": None, "mounts": ["/a"]}, "mounts: needs image"),
        ({"run": None, "dml": {"script": "a.dml"}}, "image: needs run"),
    ],
)
def test_a_slip_is_refused_with_its_mend(fields, said):
    with pytest.raises(InvalidJob, match=said):
        parse(JOB | fields)


@pytest.mark.parametrize("backend", ["yarn", "paddlecloud"])
def test_a_back_end_without_containers_refuses_by_name(backend):
    with pytest.raises(InvalidJob, match=r"^image: this "):
        fit_to_target(parse(JOB), site_of("host", {"jobyard_backend": backend}.get))


@pytest.mark.parametrize("shell", [["dash"], ["bash"], ["busybox", "sh"]])
def test_orders_carry_every_byte_in_any_shell(shell):
    value = bytes(range(1, 256)) + b"$(exit 1)\n\n"
    script = warden.orders(["printenv", "A"], {b"A": value}, "/", 0o22).partition(b"\n")[2]
    assert subprocess.run([*shell, "-s"], input=script, capture_output=True).stdout == value + b"\n"


class TokenRegistry(BaseHTTPRequestHandler):
    """A stand-in for the login by token of Docker Hub and its kin, which the tests' real registry lacks."""

    def do_HEAD(self):
        if self.headers["Authorization"] == "Bearer granted":
            self._answer(200, "Docker-Content-Digest", DIGEST)
        else:
            self._answer(401, "WWW-Authenticate", f'Bearer realm="http://{self.headers["Host"]}/token",service="s"')

    def do_GET(self):
        is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:secret').decode()}"
        is_for_it = self.path == "/token?service=s&scope=repository%3Aa%2Fb%3Apull"
        self._answer(200, "Content-Type", "application/json")
        self.wfile.write(json.dumps({"token": "granted" if is_known and is_for_it else "anonymous"}).encode())

    def _answer(self, status, *header):
        self.send_response(status)
        self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_a_private_tag_is_read_with_apptainers_login(tmp_path):
    with HTTPServer(("127.0.0.1", 0), TokenRegistry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        registry, variables = f"127.0.0.1:{server.server_port}", {"HOME": str(tmp_path)}
        reference = reference_in(f"docker://{registry}/a/b:1")
        with pytest.raises(InvalidJob, match="apptainer registry login"):
            tags.digest_of(reference, "apptainer", variables)
        login = {"APPTAINER_DOCKER_USERNAME": "me", "APPTAINER_DOCKER_PASSWORD": "secret"}
        assert tags.digest_of(reference, "apptainer", variables | login) == DIGEST
        (tmp_path / ".apptainer").mkdir()
        noted = {"auths": {registry: {"auth": base64.b64encode(b"me:secret").decode()}}}
        (tmp_path / ".apptainer/docker-config.json").write_text(json.dumps(noted))
        assert tags.digest_of(reference, "apptainer", variables) == DIGEST
        server.shutdown()
