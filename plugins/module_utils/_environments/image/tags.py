"""Asking a registry where a tag leads, with the proxies and the login that Apptainer would use."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import http.client
import json
import re
import ssl
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from ..._job.errors import InvalidJob
from .fields import DOCKER_HUB, Reference
from .runtime import NoAnswer

# Without these, a registry says that it has no such tag.
_ACCEPTED = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3})(:\d+)?")
_TIMEOUT = 20


def digest_of(reference: Reference, tool: str, variables: dict[str, str]) -> str:
    client = _Client(reference, tool, variables)
    try:
        return client.digest()
    except HTTPError as error:
        if error.code in (401, 403, 404):
            mend = f"If it is private, run `{tool} registry login docker://{reference.registry}` on the target."
            raise InvalidJob(f"image: the registry has no {reference} for you ({error.code}). {mend}") from None
        problem: object = error
    except (OSError, http.client.HTTPException, ValueError, KeyError) as error:
        problem = getattr(error, "reason", error)
    raise NoAnswer(
        f"image: {reference.registry} does not say where {reference} leads ({problem}). "
        "If the target needs a proxy, set https_proxy in jobyard_env. Or name a digest, or a .sif file."
    )


class _Client:
    def __init__(self, reference: Reference, tool: str, variables: dict[str, str]) -> None:
        self._reference = reference
        self._tool = tool
        self._variables = variables
        self._host = "registry-1.docker.io" if reference.registry == DOCKER_HUB else reference.registry

    def digest(self) -> str:
        try:
            return self._digest_by("https")
        except OSError as error:
            if isinstance(error, HTTPError) or not self._allows_http(self._host):
                raise
        return self._digest_by("http")

    def _allows_http(self, host: str) -> bool:
        allowed = self._setting("NOHTTPS") or self._setting("NO_HTTPS")
        return bool(_LOOPBACK.fullmatch(host)) or allowed.lower() in ("1", "t", "true")

    def _setting(self, name: str) -> str:
        return self._variables.get(f"{self._tool.upper()}_{name}") or self._variables.get(f"SINGULARITY_{name}", "")

    def _digest_by(self, scheme: str) -> str:
        url = f"{scheme}://{self._host}/v2/{self._reference.repository}/manifests/{self._reference.tag}"
        authorization = None
        try:
            answer = self._ask("HEAD", url, None)  # Docker Hub counts a GET against the user's pulls.
        except HTTPError as error:
            if error.code != 401:
                raise
            authorization = self._authorization(error.headers.get("WWW-Authenticate", ""))
            answer = self._ask("HEAD", url, authorization)
        digest = answer[0].get("Docker-Content-Digest", "")
        if re.fullmatch("sha256:[0-9a-f]{64}", digest):
            return str(digest)
        return f"sha256:{hashlib.sha256(self._ask('GET', url, authorization)[1]).hexdigest()}"

    def _authorization(self, challenge: str) -> str | None:
        login = self._login()
        basic = f"Basic {login}" if login else None
        if not challenge.lower().startswith("bearer"):
            return basic
        said = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = urllib.parse.urlsplit(said["realm"])
        if realm.scheme != "https" and not (realm.scheme == "http" and self._allows_http(realm.netloc)):
            raise ValueError("it asks for a login without HTTPS")
        query = {"service": said.get("service", ""), "scope": f"repository:{self._reference.repository}:pull"}
        url = f"{said['realm']}{'&' if realm.query else '?'}{urllib.parse.urlencode(query)}"
        granted = json.loads(self._ask("GET", url, basic)[1])
        return f"Bearer {granted.get('token') or granted['access_token']}"

    def _login(self) -> str | None:
        user, password = (self._setting(f"DOCKER_{name}") for name in ("USERNAME", "PASSWORD"))
        if user and password:
            return base64.b64encode(f"{user}:{password}".encode()).decode()
        home, registry = Path(self._variables.get("HOME", "/")), self._reference.registry
        names = {registry, self._host, *(["index.docker.io"] if registry == DOCKER_HUB else [])}
        own = Path(self._setting("CONFIGDIR") or home / f".{self._tool}", "docker-config.json")
        for file in (Path(self._setting("AUTH_FILE") or own), home / ".docker/config.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                for name, entry in json.loads(file.read_bytes())["auths"].items():
                    if name.rpartition("://")[2].partition("/")[0] in names and entry.get("auth"):
                        return str(entry["auth"])
        return None

    def _ask(self, method: str, url: str, authorization: str | None) -> tuple[Any, bytes]:
        request = urllib.request.Request(url, method=method, headers={"Accept": ", ".join(_ACCEPTED)})
        if authorization:
            request.add_unredirected_header("Authorization", authorization)
        trusted = ssl.create_default_context(
            cafile=self._variables.get("SSL_CERT_FILE") or None, capath=self._variables.get("SSL_CERT_DIR") or None
        )
        handlers = (
            urllib.request.ProxyHandler(self._proxies(request.host)),
            urllib.request.HTTPSHandler(context=trusted),
        )
        with urllib.request.build_opener(*handlers).open(request, timeout=_TIMEOUT) as response:
            return response.headers, response.read()

    def _proxies(self, host: str) -> dict[str, str]:
        given = {name.lower(): value for name, value in self._variables.items()}
        proxies = {kind: given[f"{kind}_proxy"] for kind in ("http", "https", "no") if given.get(f"{kind}_proxy")}
        is_direct = _LOOPBACK.fullmatch(host) or urllib.request.proxy_bypass_environment(host, proxies)  # type: ignore[attr-defined]
        return {} if is_direct else proxies
