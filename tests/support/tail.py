from unittest import mock

from ansible_collections.jobyard.core.plugins.plugin_utils._engine.calls import prepare
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.report import Report


class _Shown(Report):
    text = ""

    def log(self, text):
        self.text += text

    def notice(self, text):
        self.text += f"{text}\n"


def tail_of(play, target, **options):
    """The lines that `logs` shows, and how many bytes the back end has read for them."""
    backend, sizes, shown = type(target.backend()), [], _Shown()
    read_log = backend.read_log

    def counted(*arguments):
        entries = read_log(*arguments)
        sizes.append(len(entries))
        return entries

    request = {"verb": "info", "folder": str(target.folder), "check": False, "target": "n1", "name": target.name}
    with mock.patch.object(backend, "read_log", counted):
        prepare({**request, "options": {"logs": True, **options}}, play)(shown)
    return shown.text.splitlines(), sum(sizes)
