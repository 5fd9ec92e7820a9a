import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import fingerprint
from ansible_collections.jobyard.core.plugins.module_utils._job.kinds import FieldError
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import from_mapping

SCRIPT = b"#!/bin/sh\n#SBATCH -N 2\ntrue\n"


@pytest.fixture
def identity(tmp_path):
    def of(content, file="job.slurm", **fields):
        (tmp_path / file).write_bytes(content)
        job = from_mapping({"name": "job", "slurm": {"script": file}, **fields}, str(tmp_path))
        return fingerprint(job["spec"], None)

    return of


def test_a_script_is_known_by_its_text_alone(identity):
    assert identity(SCRIPT) == identity(b"\xef\xbb\xbf" + SCRIPT.replace(b"\n", b"\r\n"), "windows.slurm")
    assert identity(SCRIPT) != identity(SCRIPT + b"false\n")


def test_one_node_is_no_default_where_the_script_may_ask_for_more(identity):
    assert identity(SCRIPT) != identity(SCRIPT, nodes=1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param(b"", "does not begin with #!", id="empty"),
        pytest.param(b"\n" + SCRIPT, "does not begin with #!", id="blank line first"),
        pytest.param(SCRIPT.replace(b"\n", b"\r"), "Save it with LF or CRLF", id="CR"),
        pytest.param(SCRIPT.decode().encode("utf-16"), "Save it as UTF-8", id="UTF-16"),
        pytest.param(SCRIPT + b"#" * 5_000_000, "larger than 1 MiB", id="5 MB"),
    ],
)
def test_what_sbatch_would_refuse_is_refused_with_its_mend(identity, content, words):
    with pytest.raises(FieldError, match=words):
        identity(content)
