"""A stand-in for nvidia-smi, and jobs that witness whether they ever share a GPU."""

import shlex
import uuid

from .waiting import lines_of

# It knows the three calls that jobyard makes, and refuses others as the real one refuses a wrong option.
_NVIDIA_SMI = """#!/bin/sh
cd {folder}
[ ! -e broken ] || {{ echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18; }}
case "$*" in
-L) exec /bin/cat listing ;;
"--query-compute-apps=gpu_uuid,pid,process_name --format=csv,noheader") exec /bin/cat processes ;;
"--query-compute-apps=pid,used_memory --format=csv,noheader,nounits") ;;
*) echo "ERROR: Option $1 is not recognized. Please run 'nvidia-smi -h'."; exit 2 ;;
esac
"""
# Each start locks a file for each of its GPUs. Its descendants inherit the locks, so a survivor counts as a user.
WITNESS = """
for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do
    exec {lock}>> "$MARKS/gpu-$GPU_HOST-$gpu"
    flock --nonblock $lock || echo "$JOB_NAME $GPU_HOST $gpu" >> "$MARKS/shared"
done
echo "$JOB_NAME $GPU_HOST $CUDA_VISIBLE_DEVICES" >> "$MARKS/started"
"""


class Gpus:
    """Those of one host."""

    def __init__(self, folder, count):
        self.folder = folder
        self.uuids = [f"GPU-{uuid.uuid4()}" for _ in range(count)]
        folder.mkdir(parents=True)
        lines = [f"GPU {index}: NVIDIA H100 80GB HBM3 (UUID: {each})\n" for index, each in enumerate(self.uuids)]
        (folder / "listing").write_text("".join(lines))
        self.compute_on()
        (folder / "nvidia-smi").write_text(_NVIDIA_SMI.format(folder=shlex.quote(str(folder))))
        (folder / "nvidia-smi").chmod(0o755)

    @property
    def variables(self):
        """For `jobyard_env`."""
        return {"PATH": f"{self.folder}:/usr/bin:/bin", "GPU_HOST": self.folder.name}

    def compute_on(self, *indices):
        """As a process that jobyard has not started."""
        (self.folder / "draft").write_text(
            "".join(f"{self.uuids[index]}, 4711, /opt/bin/python\n" for index in indices)
        )
        (self.folder / "draft").replace(self.folder / "processes")


def starts(marks):
    """Each start's job, host and GPUs."""
    assert lines_of(marks / "shared") == []
    return [tuple(line.split(" ")) for line in lines_of(marks / "started")]
