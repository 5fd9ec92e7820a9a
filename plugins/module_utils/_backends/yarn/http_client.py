"""HTTP for Hadoop's web services, with Kerberos (SPNEGO) where the cluster asks for it."""

from __future__ import annotations

import base64
import importlib
import os
import re
import site
import ssl
import sys
from functools import lru_cache
from pathlib import Path
from typing import IO, Any
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit

from .web import Body, Denied, Silence

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


def open_url(
    method: str,
    url: str,
    body: Body,
    headers: dict[str, str],
    *,
    has_kerberos: bool = False,
    timeout: float = 20,
    authorities: str | None = None,
) -> IO[bytes]:
    """Raises HTTPError for all but success, also for a redirect. `authorities` is a file of certificates to trust."""
    gssapi = _gssapi() if has_kerberos else None
    opener = _opener(_tls(authorities, os.environ.get("SSL_CERT_FILE")) if url.startswith("https:") else None)
    try:
        return _send(opener, request.Request(url, body, headers, method=method), timeout)
    except HTTPError as error:
        if not (gssapi and error.code == 401 and "negotiate" in str(error.headers).lower()):
            raise
        error.close()
    if body is not None and not isinstance(body, bytes):
        body.seek(0)
    headers = {**headers, "Authorization": f"Negotiate {_token(gssapi, url)}"}
    return _send(opener, request.Request(url, body, headers, method=method), timeout)


def trusted_certificates() -> str:
    """What this machine trusts, for nodes that may not. Of SSL_CERT_DIR, it has those that this process has met."""
    loaded = map(ssl.DER_cert_to_PEM_cert, _tls(None, os.environ.get("SSL_CERT_FILE")).get_ca_certs(binary_form=True))
    # That leaves out a server's own, self-signed certificate. The file may hold a key too, which stays here.
    file = ssl.get_default_verify_paths().cafile
    in_file = _CERTIFICATE.findall(Path(file).read_text("ascii", "ignore")) if file else []
    return "".join(dict.fromkeys([*loaded, *(f"{each}\n" for each in in_file)]))


def _send(opener: request.OpenerDirector, sent: request.Request, timeout: float) -> IO[bytes]:
    try:
        response: IO[bytes] = opener.open(sent, timeout=timeout)
    except URLError as error:
        if not isinstance(error.reason, ssl.SSLCertVerificationError):
            raise
        mend = "If the site has its own authority, set SSL_CERT_FILE in jobyard_env"
        raise Silence(f"its certificate is not accepted: {error.reason.verify_message.rstrip('.')}. {mend}") from None
    return response


@lru_cache(maxsize=None)
def _tls(authorities: str | None, _ssl_cert_file: str | None) -> ssl.SSLContext:
    """Loading the trusted certificates takes a tenth of a second."""
    return ssl.create_default_context(cafile=authorities)


def _opener(tls: ssl.SSLContext | None) -> request.OpenerDirector:
    opener = request.OpenerDirector()
    for handler in (
        request.ProxyHandler(),
        request.UnknownHandler(),
        request.HTTPHandler(),
        request.HTTPDefaultErrorHandler(),
        request.HTTPErrorProcessor(),
    ):
        opener.add_handler(handler)
    if tls:
        opener.add_handler(request.HTTPSHandler(context=tls))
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
