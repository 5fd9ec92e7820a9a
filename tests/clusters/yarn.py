"""Hadoop's HDFS and YARN with two nodes, behind an edge node that is reached over ssh.

Settings: HA=1 adds ZooKeeper and resourcemanager-2, which starts as the active one; KERBEROS=1 adds a KDC, and then
RPC_PROTECTION is authentication, integrity or privacy (the default); EXTRA_CONF is NAME=VALUE lines for yarn-site.xml.
"""

from __future__ import annotations

import json
import os
import time
from typing import Any

import kerberos
import ssh
from cluster import USER, Cluster, ClusterError, program, setting
from jvm import Files, Jvm, Properties

NODES = {"nodemanager-1": "127.0.0.3", "nodemanager-2": "127.0.0.4"}
HDFS_SERVER = "org.apache.hadoop.hdfs.server"
YARN_SERVER = "org.apache.hadoop.yarn.server"
RM = "yarn.resourcemanager"
# Without Kerberos, whoever starts a daemon would be its superuser, and no permission would bind the tests.
AS_HDFS, AS_YARN = "-DHADOOP_USER_NAME=hdfs", "-DHADOOP_USER_NAME=yarn"


def up(cluster: Cluster) -> None:
    ha, secure = bool(setting("HA", 0, range(2))), bool(setting("KERBEROS", 0, range(2)))
    program("curl")
    jvm = Jvm(cluster)
    files = {
        "core-site": _core_site(cluster),
        "hdfs-site": _hdfs_site(cluster),
        "yarn-site": _yarn_site(cluster, ha),
        "capacity-scheduler": _capacity_scheduler(),
    }
    if secure:
        files = _merged(files, kerberos.hadoop_files(cluster))
        kerberos.up(cluster)
        jvm.options.append(f"-Djava.security.krb5.conf={kerberos.environment(cluster, USER)['KRB5_CONFIG']}")
    files = _merged(files, {"yarn-site": _extra_conf()})
    edge = ssh.serve(cluster, {"yarn": "127.0.0.2"})["yarn"]
    _start_daemons(jvm, files, ha)

    managers = [f"http://{value}" for key, value in files["yarn-site"].items() if key.startswith(f"{RM}.webapp.addr")]
    webhdfs = f"http://{files['hdfs-site']['dfs.namenode.http-address']}"
    web = Web(cluster, secure)
    _make_home(web, webhdfs)
    cluster.wait_until("running nodes", lambda: _running_nodes(web, managers[-1]) == len(NODES))

    yarn: Properties = {"resource_managers": managers, "webhdfs": webhdfs, "user": USER}
    host = {**edge, "jobyard_backend": "yarn", "jobyard_yarn": yarn}
    if secure:
        yarn["auth"] = "kerberos"
        host["jobyard_env"] = kerberos.environment(cluster, USER)
    cluster.write_inventory({"all": {"hosts": {"yarn": host}}})


class Web:
    """Requests go through curl, because Python's own library has no SPNEGO."""

    def __init__(self, cluster: Cluster, secure: bool) -> None:
        self.cluster = cluster
        self.secure = secure

    def call(self, user: str, method: str, url: str, *options: str) -> Any:
        argv = [program("curl"), "--disable", "--silent", "--show-error", "--fail", "--location", "--max-time", "60"]
        argv += ["--request", method, *options]
        if self.secure:
            env = kerberos.environment(self.cluster, user)
            body = self.cluster.run(*argv, "--negotiate", "--user", ":", url, env=env)
        else:
            body = self.cluster.run(*argv, f"{url}&user.name={user}")
        return json.loads(body or "null")


def _start_daemons(jvm: Jvm, files: Files, ha: bool) -> None:
    if ha:
        _launch_zookeeper(jvm, files)
    _launch_resource_manager(jvm, files, 2 if ha else 1, ha)
    for name in ("namenode", "datanode"):
        jvm.configure(name, files)
    jvm.run("namenode", AS_HDFS, f"{HDFS_SERVER}.namenode.NameNode", "-format", "-nonInteractive")
    jvm.launch("namenode", AS_HDFS, f"{HDFS_SERVER}.namenode.NameNode", ready="NameNode RPC up at")
    jvm.launch("datanode", AS_HDFS, f"{HDFS_SERVER}.datanode.DataNode", ready="Successfully sent block report")
    for name, address in NODES.items():
        jvm.configure(name, _merged(files, {"yarn-site": _node_site(jvm.cluster, name, address)}))
        jvm.launch(name, AS_YARN, f"{YARN_SERVER}.nodemanager.NodeManager", ready="Registered with ResourceManager")
    if ha:
        # It comes too late for the election, so every client meets the standby first.
        jvm.wait("resourcemanager-2")
        _launch_resource_manager(jvm, files, 1, ha)
    jvm.wait()


def _launch_zookeeper(jvm: Jvm, files: Files) -> None:
    address, port = str(files["yarn-site"]["hadoop.zk.address"]).split(":")
    text = f"clientPortAddress={address}\nclientPort={port}\ndataDir={jvm.cluster.scratch}/zookeeper\n"
    config = jvm.cluster.write("etc/zoo.cfg", f"{text}tickTime=1000\nforceSync=no\npreAllocSize=1024\n")
    jvm.configure("zookeeper", {})
    jvm.launch("zookeeper", "org.apache.zookeeper.server.ZooKeeperServerMain", config, ready="Snapshot taken")


def _launch_resource_manager(jvm: Jvm, files: Files, number: int, ha: bool) -> None:
    name, ready = f"resourcemanager-{number}", "Transitioned to active state"
    if ha:
        files = _merged(files, {"yarn-site": {f"{RM}.ha.id": f"rm{number}"}})
        # Of its RPC servers, a standby runs only this one.
        ready = f"listener on {str(files['yarn-site'][f'{RM}.admin.address.rm{number}']).split(':')[1]}: starting"
    jvm.configure(name, files)
    jvm.launch(name, AS_YARN, f"{YARN_SERVER}.resourcemanager.ResourceManager", ready=ready)


def _make_home(web: Web, webhdfs: str) -> None:
    home = f"{webhdfs}/webhdfs/v1/user/{USER}"
    web.call("hdfs", "PUT", f"{home}?op=MKDIRS")
    web.call("hdfs", "PUT", f"{home}?op=SETOWNER&owner={USER}&group={USER}")
    web.call(USER, "PUT", f"{home}/probe?op=CREATE", "--data", "x", "-H", "Content-Type: application/octet-stream")
    web.call(USER, "DELETE", f"{home}/probe?op=DELETE")


def _running_nodes(web: Web, manager: str) -> int:
    time.sleep(0.1)  # Each look costs a process.
    return len((web.call(USER, "GET", f"{manager}/ws/v1/cluster/nodes?states=RUNNING")["nodes"] or {}).get("node", []))


def _merged(files: Files, more: Files) -> dict[str, Properties]:
    return {stem: {**properties, **more.get(stem, {})} for stem, properties in files.items()}


def _extra_conf() -> Properties:
    lines = os.environ.get("EXTRA_CONF", "").splitlines()
    if not all("=" in line for line in lines):
        raise ClusterError("each line of EXTRA_CONF must be NAME=VALUE")
    return dict(line.split("=", 1) for line in lines)


def _addresses(cluster: Cluster, *keys: str, host: str = "localhost") -> Properties:
    return {key: f"{host}:{cluster.reserve_port()}" for key in keys}


def _core_site(cluster: Cluster) -> Properties:
    return {
        "fs.defaultFS": f"hdfs://localhost:{cluster.reserve_port()}",
        "hadoop.tmp.dir": cluster.scratch / "hadoop",
        "hadoop.user.group.static.mapping.overrides": f"dr.who=;hdfs=;yarn=;{USER}={USER}",
        "ipc.client.connect.retry.interval": 200,
    }


def _hdfs_site(cluster: Cluster) -> Properties:
    return {
        **_addresses(cluster, "dfs.namenode.http-address"),
        **_addresses(cluster, "dfs.datanode.address", "dfs.datanode.http.address", "dfs.datanode.ipc.address"),
        "dfs.datanode.hostname": "localhost",
        "dfs.replication": 1,
        "dfs.permissions.enabled": "true",
        # An append would look for a second DataNode.
        "dfs.client.block.write.replace-datanode-on-failure.policy": "NEVER",
        "dfs.heartbeat.interval": "1s",
        "dfs.namenode.safemode.extension": 0,
    }


def _yarn_site(cluster: Cluster, ha: bool) -> Properties:
    services = [f"{RM}{name}.address" for name in ("", ".admin", ".resource-tracker", ".scheduler", ".webapp")]
    if ha:
        managers = {
            **_addresses(cluster, *(f"{service}.{member}" for member in ("rm1", "rm2") for service in services)),
            **_addresses(cluster, "hadoop.zk.address"),
            f"{RM}.ha.enabled": "true",
            f"{RM}.ha.rm-ids": "rm1,rm2",
            f"{RM}.hostname.rm1": "localhost",
            f"{RM}.hostname.rm2": "localhost",
            f"{RM}.cluster-id": "jobyard",
            f"{RM}.store.class": f"{YARN_SERVER}.resourcemanager.recovery.ZKRMStateStore",
        }
    else:
        managers = {
            **_addresses(cluster, *services),
            f"{RM}.hostname": "localhost",
            f"{RM}.store.class": f"{YARN_SERVER}.resourcemanager.recovery.FileSystemRMStateStore",
            f"{RM}.fs.state-store.uri": f"file://{cluster.scratch}/state",
        }
    return {
        **managers,
        f"{RM}.recovery.enabled": "true",
        f"{RM}.work-preserving-recovery.enabled": "true",
        f"{RM}.work-preserving-recovery.scheduling-wait-ms": 2000,
        f"{RM}.connect.retry-interval.ms": 500,
        f"{RM}.nodemanagers.heartbeat-interval-ms": 250,
        "yarn.nm.liveness-monitor.expiry-interval-ms": 10000,
        "yarn.node-attribute.fs-store.root-dir": f"file://{cluster.scratch}/attributes",
        "yarn.scheduler.minimum-allocation-mb": 128,
        "yarn.scheduler.maximum-allocation-mb": 4096,
        "yarn.scheduler.maximum-allocation-vcores": 4,
        # The nodes claim more than this machine has.
        "yarn.nodemanager.resource.memory-mb": 8192,
        "yarn.nodemanager.resource.cpu-vcores": 8,
        "yarn.nodemanager.force.path": f"{os.path.dirname(os.path.realpath(program('java')))}:/usr/bin:/bin",
        "yarn.nodemanager.pmem-check-enabled": "true",
        # Otherwise the NodeManager leaves the check to cgroups, even where it uses none.
        "yarn.nodemanager.resource.memory.enforced": "false",
        "yarn.nodemanager.process-kill-wait.ms": 1000,
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.container-monitor.interval-ms": 1000,
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
    }


def _node_site(cluster: Cluster, name: str, address: str) -> Properties:
    services = [f"yarn.nodemanager{service}.address" for service in ("", ".localizer", ".webapp")]
    return {
        **_addresses(cluster, *services, host=address),
        "yarn.nodemanager.hostname": address,
        "yarn.nodemanager.local-dirs": cluster.scratch / name,
        "yarn.nodemanager.log-dirs": cluster.dir / "log" / name,
    }


def _capacity_scheduler() -> Properties:
    properties: Properties = {
        "maximum-am-resource-percent": 1.0,
        # The default one ignores cores.
        "resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        "root.queues": "default,other",
    }
    for queue in ("default", "other"):
        # One user in either queue may fill the cluster.
        properties |= {f"root.{queue}.capacity": 50, f"root.{queue}.user-limit-factor": 2}
    return {f"yarn.scheduler.capacity.{key}": value for key, value in properties.items()}
