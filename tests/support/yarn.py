import contextlib
import json
import os
import signal
import urllib.error
import urllib.request

from .cluster import Cluster, needs_isolation, started
from .waiting import eventually


class Yarn(Cluster):
    """A real Hadoop cluster, as its administrator sees it."""

    def __init__(self, path):
        super().__init__(path)
        host = json.loads(self.inventory.read_text())["all"]["hosts"]["yarn"]
        self.variables = {name: value for name, value in host.items() if name.startswith("jobyard_")}
        self.settings = host["jobyard_yarn"]

    def rest(self, path, method="GET", content=None):
        body = content and json.dumps(content).encode()
        url = f"{self.settings['resource_managers'][-1]}/ws/v1/cluster{path}?user.name=yarn"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"}, method=method)
        with urllib.request.urlopen(request) as response:
            return json.loads(response.read() or "null")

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

    def await_health(self):
        def safe_mode():
            url = f"{self.settings['webhdfs']}/jmx?qry=Hadoop:service=NameNode,name=NameNodeInfo"
            with urllib.request.urlopen(url) as response:
                return json.load(response)["beans"][0]["Safemode"]

        eventually(lambda: self.rest("/metrics")["clusterMetrics"]["activeNodes"] == 2 and not safe_mode())

    def hdfs(self, path, user="hdfs"):
        """The permissions of what is in a folder, by name."""
        url = f"{self.settings['webhdfs']}/webhdfs/v1{path}?op=LISTSTATUS&user.name={user}"
        try:
            with urllib.request.urlopen(url) as response:
                return {
                    each["pathSuffix"]: each["permission"] for each in json.load(response)["FileStatuses"]["FileStatus"]
                }
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            return {}

    def forbid_writes(self, path):
        url = f"{self.settings['webhdfs']}/webhdfs/v1{path}?op=SETQUOTA&storagespacequota=1&user.name=hdfs"
        urllib.request.urlopen(urllib.request.Request(url, method="PUT")).close()

    def folders(self, name):
        root = f"/user/{self.settings['user']}/.jobyard"
        return [f"{root}/{each}" for each in self.hdfs(root) if each.startswith(f"{name}-")]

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
    needs_isolation()
    with started("yarn", path, **settings):
        yield Yarn(path)
