"""A run's cluster, as the target reaches it."""

from __future__ import annotations

import ssl
from functools import cached_property, lru_cache, partial
from http.client import HTTPException
from typing import IO, Any

from ..._store.store import Run
from .hdfs import Hdfs
from .resource_manager import ResourceManager
from .staging import Staging
from .web import Body, Denied

_TIMEOUT = 20


class Services:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self.has_kerberos = settings["auth"] == "kerberos"
        opener = partial(_open, self.has_kerberos)
        identity = {} if self.has_kerberos else {"user.name": settings["user"]}
        self.manager = ResourceManager(settings["resource_managers"], opener, identity)
        self.hdfs = Hdfs(settings["webhdfs"], opener, identity)


class Cluster(Services):
    def __init__(self, run: Run, settings: dict[str, Any] | None = None) -> None:
        super().__init__(settings or run.intent["yarn"])
        self._run = run

    @cached_property
    def staging(self) -> Staging:
        run = self._run
        folder = (run.read("application") or {}).get("folder")
        if not folder:
            root = self._settings.get("staging") or f"{self.hdfs.home()}/.jobyard"
            folder = f"{root.rstrip('/')}/{run.intent['name']}-{run.number}-{run.intent['key']}"
        return Staging(self.hdfs, folder)


def _open(has_kerberos: bool, method: str, url: str, body: Body, headers: dict[str, str]) -> IO[bytes]:
    # Every job_info loads this file, and few need the import's tenth of a second.
    from ansible.module_utils.urls import MissingModuleError, Request

    options = {"timeout": _TIMEOUT, "follow_redirects": "none", "use_netrc": False, "use_gssapi": has_kerberos}
    try:
        response: IO[bytes] = Request().open(method, url, body, headers, context=_tls(url.partition(":")[0]), **options)
    except MissingModuleError:
        raise Denied("yarn.auth: Kerberos needs the Python package gssapi on the target.") from None
    except (OSError, HTTPException):
        raise
    except Exception as error:  # gssapi's classes can be named only where it is installed.
        if not type(error).__module__.startswith("gssapi"):
            raise
        raise Denied(f"Kerberos says: {str(error).rpartition('): ')[2]}. Run kinit on the target.") from None
    return response


@lru_cache(maxsize=None)
def _tls(scheme: str) -> ssl.SSLContext:
    """Ansible would load every trusted certificate for each request, even a plain one, at a tenth of a second."""
    from ansible.module_utils.urls import make_context

    context: ssl.SSLContext = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if scheme == "http" else make_context()
    return context
