import contextlib
import json
import os
import re
import shutil
import signal
import socket
import socketserver
import ssl
import subprocess
import threading
import urllib.error
import urllib.request
from xml.etree import ElementTree

import pytest
from clusters import mounts

from .accounts import ClusterWithUser
from .cluster import built, needs_isolation, started
from .waiting import eventually


class Yarn(ClusterWithUser):
    """A real Hadoop cluster, as its administrator sees it."""

    login_node = "yarn"

    def __init__(self, path):
        super().__init__(path)
        host = json.loads(self.inventory.read_text())["all"]["hosts"]["yarn"]
        self.variables = {name: value for name, value in host.items() if name.startswith("jobyard_")}
        self.settings = host["jobyard_yarn"]

    @property
    def user_environment(self):
        hadoop = {"HADOOP_CONF_DIR": str(self.path / "etc/client"), **self.variables["jobyard_env"]}
        return super().user_environment | hadoop

    def ask(self, url, method="GET", content=None):
        trust = ssl.create_default_context(cafile=self.variables["jobyard_env"].get("SSL_CERT_FILE"))
        body = content and json.dumps(content).encode()
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"}, method=method)
        with urllib.request.urlopen(request, context=trust) as response:
            return json.loads(response.read() or "null")

    def rest(self, path, method="GET", content=None):
        return self.ask(f"{self.settings['resource_managers'][-1]}/ws/v1/cluster{path}?user.name=yarn", method, content)

    def webhdfs(self, method, path, operation, user="hdfs"):
        return self.ask(f"{self.settings['webhdfs']}/webhdfs/v1{path}?op={operation}&user.name={user}", method)

    def name_node(self, bean):
        return self.ask(f"{self.settings['webhdfs']}/jmx?qry=Hadoop:service=NameNode,name={bean}")["beans"][0]

    def java(self, main_class, *arguments):
        """What the commands `hdfs` and `yarn` do."""
        class_path = f"{self.path}/etc/client:{built('hadoop/lib')}/*"
        options = ["-XX:TieredStopAtLevel=1", f"-Djdk.net.hosts.file={self.path}/etc/hosts"]
        return self.as_user("java", *options, "-cp", class_path, main_class, *arguments)

    def applications(self, name=None):
        return [each for each in (self.rest("/apps")["apps"] or {}).get("app", []) if name in (None, each["name"])]

    def final_status(self, record):
        def report():
            found = self.rest(f"/apps/{record['native_id']}")["app"]
            return found if found["state"] in ("FINISHED", "FAILED", "KILLED") else None

        return eventually(report)["finalStatus"]

    def kill(self, application_id):
        self.rest(f"/apps/{application_id}/state", "PUT", {"state": "KILLED"})

    def clear(self):
        for application in self.applications():
            if application["finalStatus"] == "UNDEFINED":
                self.kill(application["id"])

    def put(self, path, source):
        url = f"{self.settings['webhdfs']}/webhdfs/v1{path}?op=CREATE&user.name={self.settings['user']}"
        trust = self.variables["jobyard_env"]["SSL_CERT_FILE"]
        subprocess.run(["curl", "--silent", "--fail", "--location", "--cacert", trust, "-T", source, url], check=True)

    def port(self, daemon, file, key):
        properties = ElementTree.parse(self.path / f"etc/{daemon}/{file}.xml").iter("property")
        (address,) = [each.findtext("value") for each in properties if each.findtext("name") == key]
        return int(address.rpartition(":")[2])

    def container_logs(self, application_id):
        """What `yarn logs` shows."""
        return self.java("org.apache.hadoop.yarn.client.cli.LogsCLI", "-applicationId", application_id)

    def await_health(self):
        eventually(lambda: self.rest("/metrics")["clusterMetrics"]["activeNodes"] == 2)
        eventually(lambda: not self.name_node("NameNodeInfo")["Safemode"])

    def hdfs(self, path, user="hdfs"):
        """The permissions of what is in a folder, by name."""
        try:
            statuses = self.webhdfs("GET", path, "LISTSTATUS", user)["FileStatuses"]["FileStatus"]
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            return {}
        return {each["pathSuffix"]: each["permission"] for each in statuses}

    def forbid_writes(self, path):
        self.webhdfs("PUT", path, "SETQUOTA&storagespacequota=1")

    def folders(self, name):
        root = f"/user/{self.settings['user']}/.jobyard"
        return [f"{root}/{each}" for each in self.hdfs(root) if each.startswith(f"{name}-")]

    @contextlib.contextmanager
    def manager_with(self, properties):
        """Restart the ResourceManager with a site's own settings."""
        file = self.path / "etc/resourcemanager-1/yarn-site.xml"
        stock = file.read_text()
        added = [f"<property><name>{key}</name><value>{value}</value></property>" for key, value in properties.items()]
        try:
            with self.without("resourcemanager-1"):
                file.write_text(stock.replace("</configuration>", "".join([*added, "</configuration>"])))
            self.await_health()
            yield
        finally:
            with self.without("resourcemanager-1"):
                file.write_text(stock)

    @contextlib.contextmanager
    def without(self, daemon):
        os.kill(int((self.path / "run" / f"{daemon}.pid").read_text()), signal.SIGKILL)
        self.daemon("stop", daemon)
        try:
            yield
        finally:
            self.daemon("start", daemon)


@contextlib.contextmanager
def yarn_cluster(path, **settings):
    """The cluster's accounts can reach the folder that holds `path`."""
    needs_isolation()
    path.parent.chmod(path.parent.stat().st_mode | 0o055)
    with started("yarn", path, SHARED=str(path.parent), **settings):
        yield Yarn(path)


def give_to_containers(folder):
    """They have an account of their own. `make_folder` hands that owner down, and the user may write here too."""
    needs_isolation()
    os.chown(folder, mounts.SERVICE_UID, mounts.SERVICE_UID)
    folder.chmod(0o777)


@contextlib.contextmanager
def closed_to_containers(*ports):
    """The daemons have the same account, and are shut out too. Gives a function that counts the refusals."""
    nft = shutil.which("nft", path=f"{os.defpath}:/usr/sbin") or pytest.skip("no nft")
    rule = f"meta skuid {mounts.SERVICE_UID} tcp dport {{ {', '.join(map(str, ports))} }} counter reject with tcp reset"
    table = f"table inet closed {{ chain out {{ type filter hook output priority 0; {rule}; }}; }}"
    subprocess.run([nft, "--file", "-"], input=table, text=True, check=True)

    def refusals():
        return int(re.search(r"packets (\d+)", subprocess.check_output([nft, "list table inet closed"], text=True))[1])

    try:
        yield refusals
    finally:
        subprocess.run([nft, "delete table inet closed"], check=True)


@contextlib.contextmanager
def tunnel(destination):
    """Gives a port on loopback that leads to another, as `ssh -L` does."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", destination)) as onward:
                threading.Thread(target=relay, args=(self.request, onward), daemon=True).start()
                relay(onward, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def relay(source, destination):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            destination.sendall(data)
        destination.shutdown(socket.SHUT_WR)
