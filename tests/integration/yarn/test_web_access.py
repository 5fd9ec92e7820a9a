"""TLS and proxies between a target's runtime and Hadoop. The ResourceManager and the proxy are stand-ins."""

import contextlib
import json
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.http_client import open_url
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.resource_manager import ResourceManager
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.web import Denied
from support.doctor import diagnosis
from support.yarn import relay

ANSWER = {
    "clusterInfo": {"haState": "ACTIVE", "resourceManagerVersion": "3.4.1"},
    "nodes": {"node": [{"nodeHostName": "n1", "state": "RUNNING"}]},
}


class Handler(BaseHTTPRequestHandler):
    """It answers a GET itself, also as a proxy, and tunnels a CONNECT."""

    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(ANSWER).encode())

    def do_POST(self):
        self.send_error(405)

    def do_CONNECT(self):
        self.server.asked.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as onward:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=relay, args=(self.connection, onward), daemon=True).start()
            relay(onward, self.connection)

    def log_message(self, *_):
        pass


@pytest.fixture
def certificate(tmp_path):
    """For the address 127.0.0.1, with its key."""
    path = str(tmp_path / "certificate.pem")
    argv = [shutil.which("openssl") or pytest.skip("no openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    argv += ["-subj", "/CN=rm", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path]
    subprocess.run(argv, check=True, capture_output=True)
    return path


@pytest.fixture
def serve():
    def start(certificate=None):
        server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.asked, server.address = [], f"127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        servers.callback(server.shutdown)
        return server

    with contextlib.ExitStack() as servers:
        yield start


def examined(user, url, exits=0, **variables):
    environment = {"http_proxy": "", "https_proxy": "", "no_proxy": "", **variables}
    site = {"jobyard_backend": "yarn", "jobyard_yarn": {"resource_managers": [url]}, "jobyard_env": environment}
    return diagnosis(user, exits=exits, **site)["localhost", "yarn"]["message"]


def test_a_certificate_has_to_be_trusted_and_to_name_the_host(local_user, serve, certificate):
    manager = serve(certificate)
    url = f"https://{manager.address}"
    untrusted = examined(local_user, url, exits=1)
    assert "its certificate is not accepted" in untrusted and "SSL_CERT_FILE in jobyard_env" in untrusted
    assert "mismatch" in examined(local_user, url.replace("127.0.0.1", "localhost"), 1, SSL_CERT_FILE=certificate)
    assert not manager.asked
    assert examined(local_user, url, SSL_CERT_FILE=certificate) == "Hadoop 3.4.1 answers; 1 node for jobs"


def test_a_site_that_allows_only_reading_is_named(serve):
    """Apache's own Hadoop has no such setting."""
    manager = ResourceManager([f"http://{serve().address}"], open_url, {})
    with pytest.raises(Denied, match=r"405 .* allow POST and PUT"):
        manager.offer()


def test_a_proxy_is_used_unless_no_proxy_names_the_host(local_user, serve):
    manager, proxy = serve(), serve()
    url = f"http://{manager.address}"
    examined(local_user, url, http_proxy=f"http://{proxy.address}")
    assert not manager.asked and {path.partition("/ws/")[0] for path in proxy.asked} == {url}
    examined(local_user, url, http_proxy=f"http://{proxy.address}", no_proxy="127.0.0.1")
    assert len(manager.asked) == len(proxy.asked)


def test_tls_goes_through_a_proxy(local_user, serve, certificate):
    manager, proxy = serve(certificate), serve()
    examined(local_user, f"https://{manager.address}", https_proxy=f"http://{proxy.address}", SSL_CERT_FILE=certificate)
    assert manager.asked and proxy.asked == [manager.address] * len(manager.asked)
