"""Every back end, by its name in `jobyard_backend`."""

from __future__ import annotations

from .._job.errors import InvalidJob
from .descriptor import BackendDescriptor
from .gridengine.descriptor import GridEngineDescriptor
from .host.descriptor import HostDescriptor
from .htcondor.descriptor import HTCondorDescriptor
from .paddlecloud.descriptor import PaddleCloudDescriptor
from .slurm.descriptor import SlurmDescriptor
from .yarn.descriptor import YarnDescriptor

BACKENDS: dict[str, BackendDescriptor] = {
    each.name: each
    for each in (
        HostDescriptor(),
        SlurmDescriptor(),
        GridEngineDescriptor(),
        HTCondorDescriptor(),
        YarnDescriptor(),
        PaddleCloudDescriptor(),
    )
}
DEFAULT_BACKEND = HostDescriptor.name


def backend_named(name: str) -> BackendDescriptor:
    if name not in BACKENDS:
        raise InvalidJob(f'"{name}" is not a back end of this jobyard, which has {", ".join(BACKENDS)}.')
    return BACKENDS[name]
