"""An MIT Kerberos realm, and the settings that make Hadoop insist on it."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

from cluster import Cluster, ClusterError, program
from jvm import Files, Jvm
from mounts import UID, USER

REALM = "JOBYARD.TEST"
HDFS, YARN, HTTP = (f"{service}/localhost@{REALM}" for service in ("hdfs", "yarn", "HTTP"))
# Hadoop calls from the address of its principal's host, if it has one. Each DataNode has to call from its own.
DATA_NODE = f"hdfs/nowhere@{REALM}"
PROTECTIONS = ("authentication", "integrity", "privacy")


def up(jvm: Jvm, nodes: list[str]) -> None:
    """Start the KDC, and get tickets for the user and for the superuser of HDFS."""
    cluster = jvm.cluster
    kdc, database, admin, kinit = map(program, ("krb5kdc", "kdb5_util", "kadmin.local", "kinit"))
    config = str(cluster.write("etc/krb5.conf", _config(cluster, f"127.0.0.1:{cluster.reserve_port()}")))
    env = {"KRB5_CONFIG": config, "KRB5_KDC_PROFILE": config}
    cluster.run(database, "create", "-s", "-P", secrets.token_hex(), env=env)
    principals = [HDFS, DATA_NODE, YARN, HTTP, USER, *(f"HTTP/{address}@{REALM}" for address in nodes)]
    for principal in principals:
        cluster.run(admin, "add_principal", "-randkey", principal, env=env)
    cluster.run(admin, "ktadd", "-k", _keytab(cluster), *principals, env=env)
    cluster.start("krb5kdc", [kdc, "-n"], ready="commencing operation", env=env)
    for user, principal in (("hdfs", HDFS), (USER, USER)):
        cluster.run(kinit, "-k", "-t", _keytab(cluster), principal, env=environment(cluster, user))
    jvm.give(_keytab(cluster))
    os.chown(cluster.scratch / f"{USER}.tickets", UID, UID)


def environment(cluster: Cluster, user: str) -> dict[str, str]:
    return {"KRB5_CONFIG": f"{cluster.dir}/etc/krb5.conf", "KRB5CCNAME": f"FILE:{cluster.scratch}/{user}.tickets"}


def hadoop_files(jvm: Jvm) -> Files:
    cluster = jvm.cluster
    protection = os.environ.get("RPC_PROTECTION") or "privacy"
    if protection not in PROTECTIONS:
        raise ClusterError(f"RPC_PROTECTION={protection} is not one of {', '.join(PROTECTIONS)}")
    keytab = _keytab(cluster)
    return {
        "core-site": {
            "hadoop.security.authentication": "kerberos",
            "hadoop.security.authorization": "true",
            "hadoop.rpc.protection": protection,
            "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": "*",  # Each host has its own.
            "hadoop.http.authentication.kerberos.keytab": keytab,
            "hadoop.http.authentication.signature.secret.file": jvm.give(
                cluster.write("etc/cookie-secret", secrets.token_hex(), mode=0o600)
            ),
        },
        "hdfs-site": {
            "dfs.namenode.kerberos.principal": HDFS,
            "dfs.namenode.keytab.file": keytab,
            "dfs.datanode.kerberos.principal": DATA_NODE,
            "dfs.datanode.keytab.file": keytab,
            "dfs.web.authentication.kerberos.principal": HTTP,
            "dfs.web.authentication.kerberos.keytab": keytab,
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": protection,
        },
        "yarn-site": {
            "yarn.resourcemanager.principal": YARN,
            "yarn.resourcemanager.keytab": keytab,
            "yarn.nodemanager.principal": YARN,
            "yarn.nodemanager.keytab": keytab,
        },
    }


def _keytab(cluster: Cluster) -> Path:
    return cluster.scratch / "keytab"


def _config(cluster: Cluster, address: str) -> str:
    return f"""\
[libdefaults]
default_realm = {REALM}
dns_canonicalize_hostname = false
dns_lookup_kdc = false
dns_lookup_realm = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1

[realms]
{REALM} = {{
    kdc = {address}
    kdc_listen = {address}
    kdc_tcp_listen = {address}
    database_name = {cluster.scratch}/principals
    key_stash_file = {cluster.scratch}/stash
}}

[logging]
kdc = STDERR
"""
