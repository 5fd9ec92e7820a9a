"""An HTCondor pool of two nodes, behind an access point that is reached over ssh. See batch_site.py.

Settings: SHARED and CONTAINERS, as for Slurm.
"""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

import batch_site
import mounts
from batch_site import NODES
from cluster import Cluster

_ADDRESSES = {"head": "127.0.0.2", "n1": "127.0.0.11", "n2": "127.0.0.12"}
_CONFIGURATION = """\
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = {scratch}/$(HOSTNAME)
LOCAL_CONFIG_FILE = $(LOCAL_DIR)/config
LOCK = $(LOG)
RUN = $(LOG)
PROCD_ADDRESS = $(LOG)/procd
CONDOR_HOST = head
UID_DOMAIN = site
TRUST_UID_DOMAIN = true
FILESYSTEM_DOMAIN = site
MAIL = /bin/true

# Several masters share one machine.
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
USE_SHARED_PORT = false
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_USE_FAMILY_SESSION = false
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = condor@* root@*
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)

# Tests leave this machine's kernel and cgroups alone, and their shared folders lie in /tmp.
ENABLE_KERNEL_TUNING = false
BASE_CGROUP =
DISCARD_SESSION_KEYRING_ON_STARTUP = false
MOUNT_UNDER_SCRATCH =
RUNBENCHMARKS = false
SINGULARITY = /bin/false
DOCKER =

# The nodes claim more than this machine has.
# Parallel jobs never started on a partitionable slot, so they have a fixed one.
NUM_CPUS = 16
MEMORY = 16384
SLOT_TYPE_1 = cpus=4, memory=4096, disk=25%, swap=25%
SLOT_TYPE_1_PARTITIONABLE = false
NUM_SLOTS_TYPE_1 = 1
SLOT_TYPE_2 = cpus=12, memory=12288, disk=70%, swap=70%
SLOT_TYPE_2_PARTITIONABLE = true
NUM_SLOTS_TYPE_2 = 1
SLOT1_DedicatedScheduler = "DedicatedScheduler@head"
SLOT1_STARTD_ATTRS = DedicatedScheduler
START = (TARGET.JobUniverse == 11) == (SlotID == 1)

# These only make tests quicker.
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 3
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 5
"""


def up(cluster: Cluster) -> None:
    batch_site.make(cluster, "htcondor", _ADDRESSES)
    mounts.add_user(cluster.scratch, cluster.scratch, "condor", mounts.SERVICE_UID)
    Path("/etc/condor").mkdir(exist_ok=True)
    Path("/etc/condor/condor_config").write_text(_CONFIGURATION.format(scratch=cluster.scratch))
    for host, address in _ADDRESSES.items():
        for name in ("log", "spool", "execute"):
            (cluster.scratch / host / name).mkdir(parents=True)
            os.chown(cluster.scratch / host / name, mounts.SERVICE_UID, mounts.SERVICE_UID)
        name, daemons = (f"node-{host}", "STARTD") if host in NODES else ("controller", "COLLECTOR NEGOTIATOR SCHEDD")
        (cluster.scratch / host / "config").write_text(
            f"DAEMON_LIST = MASTER {daemons}\nNETWORK_INTERFACE = {address}\n"
        )
        cluster.start(name, batch_site.named(host, "/usr/sbin/condor_master", "-f"), ready="")
    batch_site.serve_logins(cluster, "htcondor")
    cluster.wait_until("the nodes", lambda: set(_asked("condor_status", "-af", "Machine").split()) == set(NODES))
    cluster.wait_until("the schedd", lambda: "Total" in _asked("condor_q"))


def _asked(*argv: str) -> str:
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
