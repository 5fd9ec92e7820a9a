"""HTTP for Hadoop's web services, with Kerberos (SPNEGO) where the cluster asks for it."""

from __future__ import annotations

import base64
import importlib
import os
import site
import ssl
import sys
from functools import lru_cache
from typing import IO, Any
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit

from .web import Body, Denied, Silence

_TIMEOUT = 20


def open_url(has_kerberos: bool, method: str, url: str, body: Body, headers: dict[str, str]) -> IO[bytes]:
    """Raises HTTPError for all but success, also for a redirect."""
    gssapi = _gssapi() if has_kerberos else None
    try:
        return _send(method, url, body, headers)
    except HTTPError as error:
        if not (gssapi and error.code == 401 and "negotiate" in str(error.headers).lower()):
            raise
        error.close()
    if body is not None and not isinstance(body, bytes):
        body.seek(0)
    return _send(method, url, body, {**headers, "Authorization": f"Negotiate {_token(gssapi, url)}"})


def _send(method: str, url: str, body: Body, headers: dict[str, str]) -> IO[bytes]:
    opener = _opener(urlsplit(url).scheme)
    try:
        response: IO[bytes] = opener.open(request.Request(url, body, headers, method=method), timeout=_TIMEOUT)
    except URLError as error:
        if not isinstance(error.reason, ssl.SSLCertVerificationError):
            raise
        mend = "If the site has its own authority, set SSL_CERT_FILE in jobyard_env"
        raise Silence(f"its certificate is not accepted: {error.reason.verify_message.rstrip('.')}. {mend}") from None
    return response


@lru_cache(maxsize=None)
def _opener(scheme: str) -> request.OpenerDirector:
    """Loading the trusted certificates takes a tenth of a second, so plain HTTP does without."""
    opener = request.OpenerDirector()
    for handler in (
        request.ProxyHandler(),
        request.UnknownHandler(),
        request.HTTPHandler(),
        request.HTTPDefaultErrorHandler(),
        request.HTTPErrorProcessor(),
    ):
        opener.add_handler(handler)
    if scheme == "https":
        opener.add_handler(request.HTTPSHandler(context=ssl.create_default_context()))
    return opener


def _token(gssapi: Any, url: str) -> str:
    try:
        service = gssapi.Name(f"HTTP@{urlsplit(url).hostname}", gssapi.NameType.hostbased_service)
        return base64.b64encode(gssapi.SecurityContext(name=service, usage="initiate").step()).decode()
    except gssapi.exceptions.GSSError as error:
        raise Denied(f"Kerberos says: {str(error).rpartition('): ')[2]}. Run kinit on the target.") from None


@lru_cache(maxsize=None)
def _gssapi() -> Any:
    """The runtime starts without the places where packages are, and this is the only one that it ever needs."""
    if sys.flags.no_site:
        sys.path += [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
        sys.path.append(site.getusersitepackages())
        site.main()
    try:
        return importlib.import_module("gssapi")
    except ImportError:
        raise Denied("yarn.auth: Kerberos needs the Python package gssapi on the target.") from None
