import pytest
from ansible_collections.jobyard.core.plugins.module_utils._store.logs import encode
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.log_text import LogText
from ansible_collections.jobyard.core.plugins.plugin_utils._transport.display import DisplayReport
from jobyard import InvalidJob, runner
from jobyard._observers import Lines

PAIR = {"nodes": 1, "procs": 2, "hosts": ["n1"]}


@pytest.mark.parametrize(
    "steps",
    [
        [(b"\r1%", ["1%"]), (b"\r2%\r3%", ["2%", "3%"]), (b"\n", []), (b"end\n", ["end"])],
        [(b"1%\r", ["1%"]), (b"2%\r", ["2%"]), (b"\n", []), (b"\n", [""])],
        [(b"\rloading", ["loading"]), (b" done\n", ["loading done"])],
        [(b"a", []), (b"b\r\n", ["ab"]), (b"ab\n", ["ab"])],
    ],
)
def test_on_log_gets_each_state_of_a_progress_bar_as_it_comes(steps):
    lines, text = [], LogText()
    observer = Lines(lines.append)
    for written, expected in steps:
        observer.log(text.feed(encode("1", written), PAIR))
        assert lines == [f"[1] {line}" for line in expected]
        lines.clear()


def test_a_playbook_shows_a_progress_bar_before_its_line_ends(capsys):
    report = DisplayReport(no_log=False)
    for text in ("\r1%\r2%", "\r3%", "\r4%", "\n"):
        report.log(text)
    assert capsys.readouterr().out.split() == ["2%", "4%"]


def test_a_dict_that_is_too_large_or_endless_is_refused_at_once():
    with pytest.raises(InvalidJob, match="may hold 16 MiB"):
        runner.run({"name": "a", "run": ["x" * 100_000] * 100_000})
    endless = {"name": "a"}
    endless["env"] = endless
    with pytest.raises(InvalidJob, match="refers to itself"):
        runner.run(endless)
