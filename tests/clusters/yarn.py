"""Hadoop's HDFS and YARN with two nodes, behind an edge node that is reached over ssh.

Logins are those of an ordinary user, and the daemons and containers have another account. Both exist only in the
cluster's mount namespace. The user's profile exports HADOOP_CONF_DIR. HTTPS is signed by the site's own authority.

Settings: HTTPS=0 serves plain HTTP; HA=1 adds ZooKeeper and resourcemanager-2, which starts as the active one;
KERBEROS=1 adds a KDC, and then RPC_PROTECTION is authentication, integrity or privacy (the default); EXTRA_CONF is
NAME=VALUE lines for hdfs-site.xml and yarn-site.xml; SHARED is a folder that both accounts can reach.
"""

from __future__ import annotations

import json
import os
import time
from typing import Any

import certificates
import kerberos
import ssh
from cluster import Cluster, ClusterError, Unsupported, program, setting
from jvm import Files, Jvm, Properties
from mounts import USER

NODES = {"nodemanager-1": "127.0.0.3", "nodemanager-2": "127.0.0.4"}
# Fewer than HDFS's three replicas, and enough for the smallest erasure code.
DATA_NODES = {"datanode-1": "127.0.2.1", "datanode-2": "127.0.2.2"}
HDFS_SERVER = "org.apache.hadoop.hdfs.server"
YARN_SERVER = "org.apache.hadoop.yarn.server"
RM = "yarn.resourcemanager"
# Without Kerberos, the daemons' account would be the superuser of both, and no permission would bind a container.
AS_HDFS, AS_YARN = "-DHADOOP_USER_NAME=hdfs", "-DHADOOP_USER_NAME=yarn"


def up(cluster: Cluster) -> None:
    ha, secure = bool(setting("HA", 0, range(2))), bool(setting("KERBEROS", 0, range(2)))
    scheme = "https" if setting("HTTPS", 1, range(2)) else "http"
    program("curl")
    _add_addresses(cluster)
    cluster.add_user(ssh.home(cluster, "yarn"))
    jvm = Jvm(cluster, DATA_NODES)
    cluster.publish_namespace()
    files: Files = {
        "core-site": _core_site(jvm),
        "hdfs-site": _hdfs_site(cluster, scheme),
        "yarn-site": _yarn_site(jvm, ha, scheme),
        "capacity-scheduler": _capacity_scheduler(),
    }
    environment = {}
    if scheme == "https":
        files = _merged(files, certificates.hadoop_files(jvm, [*NODES.values(), *DATA_NODES.values()]))
        environment["SSL_CERT_FILE"] = str(certificates.authority(cluster))
    if secure:
        files = _merged(files, kerberos.hadoop_files(jvm))
        kerberos.up(jvm, [*NODES.values()])
        environment |= kerberos.environment(cluster, USER)
        jvm.options.append(f"-Djava.security.krb5.conf={environment['KRB5_CONFIG']}")
    files = _merged(files, _extra_conf())
    jvm.configure("client", files)
    (ssh.home(cluster, "yarn") / ".profile").write_text(f"export HADOOP_CONF_DIR={cluster.dir}/etc/client\n")
    edge = ssh.serve(cluster, {"yarn": "127.0.0.2"}, user=USER)["yarn"]
    _start_daemons(jvm, files, ha, scheme)

    managers = [f"{scheme}://{value}" for key, value in files["yarn-site"].items() if key.startswith(f"{RM}.webapp.")]
    webhdfs = f"{scheme}://{files['hdfs-site'][f'dfs.namenode.{scheme}-address']}"
    web = Web(cluster, secure, scheme)
    _make_home(web, webhdfs)
    cluster.wait_until("running nodes", lambda: _running_nodes(web, managers[-1]) == len(NODES))

    yarn: Properties = {"resource_managers": managers, "webhdfs": webhdfs, "user": USER}
    if secure:
        yarn["auth"] = "kerberos"
    host = {**edge, "jobyard_backend": "yarn", "jobyard_yarn": yarn, "jobyard_env": environment}
    cluster.write_inventory({"all": {"hosts": {"yarn": host}}})


def _add_addresses(cluster: Cluster) -> None:
    """The NameNode knows a DataNode by the address that it calls from. Such an address calls itself from itself."""
    if not os.environ.get("JOBYARD_TESTS_ISOLATED"):
        raise Unsupported("Hadoop needs a network of its own; run as root under tests/clusters/isolated")
    for address in DATA_NODES.values():
        cluster.run(program("ip"), "address", "replace", f"{address}/32", "dev", "lo")


class Web:
    """Requests go through curl, because Python's own library has no SPNEGO."""

    def __init__(self, cluster: Cluster, secure: bool, scheme: str) -> None:
        self.cluster = cluster
        self.secure = secure
        self.trust = ["--cacert", certificates.authority(cluster)] if scheme == "https" else []

    def call(self, user: str, method: str, url: str, *options: str) -> Any:
        argv = [program("curl"), "--disable", "--silent", "--show-error", "--fail", "--location", "--max-time", "60"]
        argv += ["--request", method, *self.trust, *options]
        if self.secure:
            env = kerberos.environment(self.cluster, user)
            body = self.cluster.run(*argv, "--negotiate", "--user", ":", url, env=env)
        else:
            body = self.cluster.run(*argv, f"{url}&user.name={user}")
        return json.loads(body or "null")


def _start_daemons(jvm: Jvm, files: Files, ha: bool, scheme: str) -> None:
    if ha:
        _launch_zookeeper(jvm, files)
    _launch_resource_manager(jvm, files, 2 if ha else 1, ha)
    jvm.configure("namenode", files)
    jvm.run("namenode", AS_HDFS, f"{HDFS_SERVER}.namenode.NameNode", "-format", "-nonInteractive")
    jvm.launch("namenode", AS_HDFS, f"{HDFS_SERVER}.namenode.NameNode", ready="NameNode RPC up at")
    for name in DATA_NODES:
        jvm.configure(name, _merged(files, {"hdfs-site": _data_node_site(jvm, name, files, scheme)}))
        jvm.launch(name, AS_HDFS, f"{HDFS_SERVER}.datanode.DataNode", ready="Successfully sent block report")
    for name in NODES:
        jvm.configure(name, _merged(files, {"yarn-site": _node_site(jvm, name, scheme)}))
        jvm.launch(name, AS_YARN, f"{YARN_SERVER}.nodemanager.NodeManager", ready="Registered with ResourceManager")
    if ha:
        # It comes too late for the election, so every client meets the standby first.
        jvm.wait("resourcemanager-2")
        _launch_resource_manager(jvm, files, 1, ha)
    jvm.wait()


def _launch_zookeeper(jvm: Jvm, files: Files) -> None:
    address, port = str(files["yarn-site"]["hadoop.zk.address"]).split(":")
    text = f"clientPortAddress={address}\nclientPort={port}\ndataDir={jvm.data}/zookeeper\n"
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


def _merged(files: Files, more: Files) -> Files:
    return {stem: {**files.get(stem, {}), **more.get(stem, {})} for stem in {**files, **more}}


def _extra_conf() -> Files:
    lines = os.environ.get("EXTRA_CONF", "").splitlines()
    if not all("=" in line for line in lines):
        raise ClusterError("each line of EXTRA_CONF must be NAME=VALUE")
    return {
        "hdfs-site": dict(line.split("=", 1) for line in lines if line.startswith("dfs.")),
        "yarn-site": dict(line.split("=", 1) for line in lines if not line.startswith("dfs.")),
    }


def _addresses(cluster: Cluster, *keys: str, host: str = "localhost") -> Properties:
    return {key: f"{host}:{cluster.reserve_port()}" for key in keys}


def _web_app(scheme: str) -> str:
    return ".webapp.https" if scheme == "https" else ".webapp"


def _core_site(jvm: Jvm) -> Properties:
    return {
        "fs.defaultFS": f"hdfs://localhost:{jvm.cluster.reserve_port()}",
        "hadoop.tmp.dir": jvm.data,
        "hadoop.user.group.static.mapping.overrides": f"dr.who=;hdfs=;yarn=;{USER}={USER}",
        "ipc.client.connect.retry.interval": 200,
    }


def _hdfs_site(cluster: Cluster, scheme: str) -> Properties:
    """Replication, and the replacing of DataNodes in a pipeline, are stock."""
    return {
        **_addresses(cluster, f"dfs.namenode.{scheme}-address"),
        "dfs.namenode.rpc-bind-host": "0.0.0.0",
        # These only make a restart quicker.
        "dfs.heartbeat.interval": "1s",
        "dfs.namenode.safemode.extension": 0,
    }


def _data_node_site(jvm: Jvm, name: str, files: Files, scheme: str) -> Properties:
    address, port = DATA_NODES[name], str(files["core-site"]["fs.defaultFS"]).rpartition(":")[2]
    return {
        **_addresses(
            jvm.cluster, *(f"dfs.datanode{each}.address" for each in ("", ".ipc", f".{scheme}")), host=address
        ),
        "dfs.namenode.servicerpc-address": f"{address}:{port}",
        "dfs.datanode.hostname": address,
        "dfs.datanode.data.dir": jvm.data / name,
    }


def _yarn_site(jvm: Jvm, ha: bool, scheme: str) -> Properties:
    cluster = jvm.cluster
    services = [f"{RM}{name}.address" for name in ("", ".admin", ".resource-tracker", ".scheduler", _web_app(scheme))]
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
            f"{RM}.fs.state-store.uri": f"file://{jvm.data}/state",
        }
    return {
        **managers,
        "yarn.node-attribute.fs-store.root-dir": f"file://{jvm.data}/attributes",
        "yarn.nodemanager.force.path": f"{jvm.java.parent}:/usr/bin:/bin",
        # What sites turn on: recovery, preemption, and a limit on memory, which would otherwise be left to cgroups.
        f"{RM}.recovery.enabled": "true",
        f"{RM}.scheduler.monitor.enable": "true",
        "yarn.nodemanager.resource.memory.enforced": "false",
        # A stock node has no limit on virtual memory either, since it leaves both checks to cgroups.
        "yarn.nodemanager.vmem-check-enabled": "false",
        # Sizes. The nodes claim more than this machine has, and its disk may be nearly full.
        "yarn.scheduler.minimum-allocation-mb": 128,
        "yarn.scheduler.maximum-allocation-mb": 4096,
        "yarn.nodemanager.resource.memory-mb": 8192,
        "yarn.nodemanager.resource.cpu-vcores": 8,
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        # These only shorten waits.
        f"{RM}.work-preserving-recovery.scheduling-wait-ms": 2000,
        f"{RM}.connect.retry-interval.ms": 500,
        f"{RM}.nodemanagers.heartbeat-interval-ms": 250,
        "yarn.nm.liveness-monitor.expiry-interval-ms": 20000,
        "yarn.nodemanager.process-kill-wait.ms": 1000,
        "yarn.nodemanager.container-monitor.interval-ms": 1000,
    }


def _node_site(jvm: Jvm, name: str, scheme: str) -> Properties:
    services = [f"yarn.nodemanager{service}.address" for service in ("", ".localizer", _web_app(scheme))]
    logs = jvm.cluster.dir / "log" / name
    logs.mkdir(exist_ok=True)
    return {
        **_addresses(jvm.cluster, *services, host=NODES[name]),
        "yarn.nodemanager.hostname": NODES[name],
        "yarn.nodemanager.local-dirs": jvm.data / name,
        "yarn.nodemanager.log-dirs": jvm.give(logs),
    }


def _capacity_scheduler() -> Properties:
    shares = {"default": 50, "other": 40, "small": 5, "brief": 5}
    properties: Properties = {
        "root.queues": ",".join(shares),
        "root.small.maximum-allocation-mb": 1024,
        "root.brief.maximum-application-lifetime": 5,
    }
    for queue, share in shares.items():
        # One user in any queue may fill the cluster, as in the one queue of a stock cluster.
        properties |= {f"root.{queue}.capacity": share, f"root.{queue}.user-limit-factor": -1}
    return {f"yarn.scheduler.capacity.{key}": value for key, value in properties.items()}
