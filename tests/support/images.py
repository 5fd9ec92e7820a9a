"""Small real images, made of this machine's busybox and bash, in a test cluster's registry."""

import functools
import gzip
import hashlib
import http.client
import io
import json
import re
import shutil
import subprocess
import tarfile

_OCI = "application/vnd.oci.image"
_DOCKER = "application/vnd.docker"
VARIABLES = ["PATH=/opt/tool/bin:/usr/bin:/bin", "FROM_IMAGE=image", "OVERRIDDEN=image"]


def registry_of(cluster):
    return (cluster.path / "registry").read_text().strip()


def push(registry, name, version="1", has_bash=True, layers=(), as_docker=False):
    """Give a tag, as in `tiny:1`, to an image that has the text `version` in /version. Returns its digest.

    `as_docker` gives it Docker's media types and a list of platforms, as most public images have.
    """
    repository, _, tag = name.partition(":")
    layers = [_busybox(), *([layer_of_programs(shutil.which("bash"))] if has_bash else []), *layers]
    layers.append(layer_of(files={"version": version.encode()}))
    config = {
        "architecture": subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip(),
        "os": "linux",
        # As many real images do, it asks for another user, and would run something else.
        "config": {"Env": VARIABLES, "User": "1000", "Entrypoint": ["/bin/false"], "WorkingDir": "/opt"},
        "rootfs": {"type": "layers", "diff_ids": [_digest(layer) for layer in layers]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_OCI}.manifest.v1+json",
        "config": _upload(registry, repository, "config.v1+json", json.dumps(config).encode()),
        "layers": [_upload(registry, repository, "layer.v1.tar+gzip", _packed(layer)) for layer in layers],
    }
    if as_docker:
        manifest["mediaType"] = f"{_DOCKER}.distribution.manifest.v2+json"
        manifest["config"]["mediaType"] = f"{_DOCKER}.container.image.v1+json"
        for layer in manifest["layers"]:
            layer["mediaType"] = f"{_DOCKER}.image.rootfs.diff.tar.gzip"
        only = {**_put(registry, repository, tag, manifest), "platform": {k: config[k] for k in ("architecture", "os")}}
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_DOCKER}.distribution.manifest.list.v2+json",
            "manifests": [only],
        }
    return _put(registry, repository, tag, manifest)["digest"]


def _put(registry, repository, tag, manifest):
    text = json.dumps(manifest).encode()
    _request(registry, "PUT", f"/v2/{repository}/manifests/{tag}", text, manifest["mediaType"])
    return {"mediaType": manifest["mediaType"], "digest": _digest(text), "size": len(text)}


@functools.cache
def layer_of_programs(*programs):
    """These programs and their libraries, each at the path that it has here."""
    return layer_of(files={path.lstrip("/"): _read(path) for path in {*programs, *_libraries_of(programs)}})


def layer_of_libraries(*programs):
    return layer_of(files={path.lstrip("/"): _read(path) for path in _libraries_of(programs)})


def _libraries_of(programs):
    return re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True))


@functools.cache
def _busybox():
    applets = set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {"busybox"}
    files = {"bin/busybox": _read(shutil.which("busybox")), "etc/passwd": b"", "etc/group": b""}
    return layer_of(files, links={f"bin/{name}": "busybox" for name in applets})


def layer_of(files, links=()):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
        for name in sorted(links):
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, links[name]
            archive.addfile(entry)
    return content.getvalue()


@functools.cache
def _packed(layer):
    return gzip.compress(layer, compresslevel=1, mtime=0)


def _read(path):
    with open(path, "rb") as file:
        return file.read()


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _upload(registry, repository, kind, data):
    place = _request(registry, "POST", f"/v2/{repository}/blobs/uploads/").headers["Location"]
    _request(registry, "PUT", f"{place.partition(registry)[2]}&digest={_digest(data)}", data)
    return {"mediaType": f"{_OCI}.{kind}", "digest": _digest(data), "size": len(data)}


def _request(registry, method, path, body=None, kind="application/octet-stream"):
    connection = http.client.HTTPConnection(registry)
    try:
        connection.request(method, path, body, {"Content-Type": kind})
        response = connection.getresponse()
        assert response.status < 300, response.read()
        return response
    finally:
        connection.close()
