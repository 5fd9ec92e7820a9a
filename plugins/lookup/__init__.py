"""Ansible runs this before it loads any plugin of this folder."""

from ..plugin_utils._transport.bytecode import use_cached_bytecode
from ..plugin_utils._transport.versions import check_version

check_version()
use_cached_bytecode()
