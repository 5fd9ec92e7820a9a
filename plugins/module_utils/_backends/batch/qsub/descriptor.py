"""What shared code knows of any scheduler that is a QsubDialect."""

from __future__ import annotations

from ..standard.descriptor import StandardDescriptor


class QsubDescriptor(StandardDescriptor):
    hosts_share_records = True
    has_own_time_limit = True
    runs_scripts = True
    scripts_need_shebang = False  # qsub's -S names the interpreter as well.
