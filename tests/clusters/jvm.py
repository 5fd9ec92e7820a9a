"""Run Hadoop's classes from the jars that `make setup` fetched."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from xml.sax.saxutils import escape

import mounts
from cluster import Cluster, Unsupported, program

HADOOP = Path(__file__).resolve().parents[2] / ".build" / "hadoop"
# The daemons' account. Without LinuxContainerExecutor it is also that of every container.
ACCOUNT, UID = "hadoop", mounts.SERVICE_UID
RELEASES = range(11, 23)  # Later ones refuse Subject.getSubject, which Hadoop calls.
OPTIONS = (
    # These daemons live for minutes and do little, so starting cheaply matters most.
    "-Xmx256m",
    "-Xms32m",
    "-Xshare:auto",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-exports=java.base/sun.net.dns=ALL-UNNAMED",
    "--add-exports=java.base/sun.net.util=ALL-UNNAMED",
    "--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED",
    "-Djava.net.preferIPv4Stack=true",
    "-Dzookeeper.admin.enableServer=false",
    "-Dzookeeper.sasl.client=false",
)
LOG4J = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n
"""

Properties = dict[str, object]
Files = Mapping[str, Properties]


class Jvm:
    def __init__(self, cluster: Cluster, names: Mapping[str, str]) -> None:
        """`names` are host names with their addresses. The cluster has a mount namespace, and gets an account in it."""
        self.cluster = cluster
        self.java = Path(program("java")).resolve()
        if not (HADOOP / "installed").exists():
            raise Unsupported(f"Hadoop is not in {HADOOP}; install Maven and run make setup")
        release = re.search(r"\d+", cluster.run(self.java, "--version"))
        if not release or int(release[0]) not in RELEASES:
            raise Unsupported(f"Hadoop needs Java {RELEASES[0]} to {RELEASES[-1]}, which {self.java} is not")
        # With this file Java asks no name server, and finds its own host on loopback.
        lines = "".join(f"{address} {name}\n" for name, address in names.items())
        hosts = cluster.write("etc/hosts", f"127.0.0.1 localhost {socket.gethostname()}\n{lines}")
        self.data = cluster.scratch / ACCOUNT
        self.data.mkdir()
        mounts.add_user(self.data, cluster.scratch, ACCOUNT, UID)
        self.give(self.data)
        self.options = [*OPTIONS, f"-Djdk.net.hosts.file={hosts}", f"-Djava.io.tmpdir={self.data}"]
        # HDFS does not start without the folders of its web pages, which its jar lacks.
        for name in ("datanode", "hdfs", "static"):
            (cluster.scratch / "classes" / "webapps" / name).mkdir(parents=True)
        self._starting: dict[str, Callable[[], bool]] = {}

    def give(self, path: Path) -> Path:
        os.chown(path, UID, UID)
        return path

    def configure(self, name: str, files: Files) -> None:
        """Give a daemon a configuration folder of its own, as it would have on a machine of its own."""
        self._conf(name).mkdir(exist_ok=True)
        (self._conf(name) / "log4j.properties").write_text(LOG4J)
        for stem, properties in files.items():
            lines = [
                f"  <property><name>{escape(key)}</name><value>{escape(str(value))}</value></property>\n"
                for key, value in properties.items()
            ]
            (self._conf(name) / f"{stem}.xml").write_text("".join(["<configuration>\n", *lines, "</configuration>\n"]))

    def run(self, name: str, *words: str | Path) -> None:
        self.cluster.run(*self._argv(name), *words)

    def launch(self, name: str, *words: str | Path, ready: str) -> None:
        # A NodeManager hands these on to its containers.
        env = {
            "HADOOP_CONF_DIR": str(self._conf(name)),
            "HADOOP_COMMON_HOME": str(HADOOP),
            "JAVA_HOME": str(self.java.parents[1]),
            "LANG": "C.UTF-8",
            "MALLOC_ARENA_MAX": "4",
        }
        self._starting[name] = self.cluster.launch(name, [*self._argv(name), *words], ready, env)

    def wait(self, *names: str) -> None:
        """Wait for these daemons, or else for all that were launched."""
        for name in names or self._starting:
            self.cluster.wait_until(f"{name} to start", self._starting[name])

    def _argv(self, name: str) -> list[str | Path]:
        account = [program("setpriv"), f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
        class_path = f"{self._conf(name)}:{HADOOP}/lib/*:{self.cluster.scratch}/classes"
        return [*account, self.java, *self.options, "-cp", class_path]

    def _conf(self, name: str) -> Path:
        return self.cluster.dir / "etc" / name
