"""What shared code knows of a back end.

Every process imports every descriptor, so one imports its back end's code only inside its methods.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal

if TYPE_CHECKING:
    from .._doctor.checks import BackendChecks
    from .._job.kinds import Block
    from .._job.messages import Detection
    from .._job.types import Site
    from .base import Backend


class BackendDescriptor:
    name: str  # Of its folder, its block, and its value of `jobyard_backend`.
    module: str  # The Ansible module that submits to it.
    # The runtime's command words, each with the "file:function" in its folder that takes the arguments.
    commands: ClassVar[Mapping[str, str]] = {}
    has_controller_code = False  # In plugin_utils/_backends/NAME/controller.py.

    uses_inventory_hosts = False  # jobyard itself puts the ranks on the inventory's hosts.
    hosts_share_records = False  # The hosts of a target submit to one cluster, and see the same runs.
    has_own_time_limit = False  # Its block may give the limit that `checkpoint` comes before.
    runs_scripts = False  # Its block has `script` and `args`.
    scripts_need_shebang = True
    has_supervisor = True
    nodes_see_store = False  # So they can run in an environment that has been prepared there.
    ships_environments = False  # Its nodes get those that can be packed.
    gives_access = False  # `shell` and `forward` work. Its nodes see the store, and `Backend.launcher` leads to them.
    # How the doctor rates a target that ends a user's processes at logout. None if jobyard leaves none there.
    logout_status: Literal["failed", "warning"] | None = None

    # If it names the fields that it can honour, any other is refused, so that a new one is never ignored.
    honoured_fields: frozenset[str] | None = None
    refused_values: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def load(self) -> type[Backend]:
        raise NotImplementedError

    def block(self) -> Block | None:
        return None

    def checks(self) -> BackendChecks:
        """Its part in `jobyard doctor`."""
        from .._doctor.checks import BackendChecks

        return BackendChecks()

    def detect(self, site: Site, user: str) -> Detection | None:
        """For `jobyard init`, once the login environment has been captured. None if the host does not have it."""
        return None

    def honours(self, field: str) -> bool:
        from .._environments.registry import ENVIRONMENTS

        for each in () if self.nodes_see_store else ENVIRONMENTS.values():
            if field in each.fields() and not (self.ships_environments and each.can_be_packed):
                return False
        return self.honoured_fields is None or field in self.honoured_fields

    def why_refused(self, field: str) -> str:
        """The end of a sentence about a field or value that it cannot honour, and the mend."""
        return f"does not work with jobyard_backend: {self.name}. Remove it."
