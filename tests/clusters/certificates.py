"""A site's own certificate authority, and the settings that make Hadoop serve HTTPS with what it has signed."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from pathlib import Path

from cluster import Cluster, program
from jvm import Files, Jvm

_NEW_CERTIFICATE = ("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "30")


def authority(cluster: Cluster) -> Path:
    return cluster.scratch / "authority.pem"


def hadoop_files(jvm: Jvm, addresses: Iterable[str]) -> Files:
    """One certificate serves all the daemons, at localhost and at these addresses."""
    cluster, password = jvm.cluster, secrets.token_hex()
    own_key, key, certificate, keys, trusted = (
        cluster.scratch / name for name in ("authority.key", "server.key", "server.pem", "keys.p12", "trusted.p12")
    )
    openssl, names = program("openssl"), ",".join(["DNS:localhost", *(f"IP:{each}" for each in addresses)])
    subject = ("-subj", "/CN=Test authority", "-addext", "keyUsage=critical,keyCertSign")
    cluster.run(openssl, *_NEW_CERTIFICATE, *subject, "-keyout", own_key, "-out", authority(cluster))
    subject = ("-subj", "/CN=Hadoop", "-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE")
    signer = ("-CA", authority(cluster), "-CAkey", own_key)
    cluster.run(openssl, *_NEW_CERTIFICATE, *subject, *signer, "-keyout", key, "-out", certificate)
    export = ("pkcs12", "-export", "-passout", f"pass:{password}")
    cluster.run(openssl, *export, "-inkey", key, "-in", certificate, "-out", keys)
    options = ("-importcert", "-noprompt", "-storepass", password, "-file", authority(cluster), "-keystore", trusted)
    cluster.run(jvm.java.with_name("keytool"), *options)
    jvm.give(keys)

    def store(name: str, path: Path) -> dict[str, object]:
        return {f"{name}.location": path, f"{name}.password": password, f"{name}.type": "pkcs12"}

    return {
        "hdfs-site": {"dfs.http.policy": "HTTPS_ONLY"},
        "yarn-site": {"yarn.http.policy": "HTTPS_ONLY"},
        "ssl-server": {**store("ssl.server.keystore", keys), "ssl.server.keystore.keypassword": password},
        "ssl-client": store("ssl.client.truststore", trusted),
    }
