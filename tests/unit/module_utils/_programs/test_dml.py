import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import parse
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import fingerprint
from ansible_collections.jobyard.core.plugins.module_utils._programs.dml import systemds


def test_the_heap_is_fixed_and_a_tenth_is_young():
    assert systemds.jvm("java", "/s", 2048, [])[1:4] == ["-Xmx2048m", "-Xms2048m", "-Xmn204m"]


def test_a_script_that_only_prints_of_errors_has_not_failed():
    assert systemds.failure(0, "An Error Occurred : none, and no OutOfMemoryError\n", 512) is None


MAIN = "\tat org.apache.sysds.api.DMLScript.main(DMLScript.java:222)\n"
STATISTICS = "\nSystemDS Statistics:\nTotal execution time:\t\t0.014 sec.\n\n"
LOGGED = f"26/01/02 10:00:00 ERROR util.Reader: trying again\njava.io.IOException: passing\n{MAIN}"


def test_a_servers_trace_is_left_out_of_the_message():
    error = "   RemoteException -- Permission denied\n\tat org.apache.hadoop.ipc.Server.run(Server.java:1)\n"
    output = f"\x1b[31m\nAn Error Occurred : \n{error}\n\x1b[0m\n"
    assert systemds.failure(0, output, 512)["message"] == "RemoteException -- Permission denied"


def test_a_trace_that_the_script_has_outlived_is_no_failure():
    assert systemds.failure(0, LOGGED + STATISTICS, 512) is None


@pytest.mark.parametrize(
    ("exit_code", "output", "message"),
    [
        (0, f"{STATISTICS}org.apache.sysds.runtime.DMLScriptException: no\ndata\n{MAIN}", "no\ndata"),
        (0, f"{LOGGED}org.apache.sysds.parser.LanguageException: line 1\n{MAIN}", "LanguageException -- line 1"),
        (
            1,
            f'Exception in thread "main" java.lang.NoClassDefFoundError: a/B\n{MAIN}'
            "Caused by: java.lang.ClassNotFoundException: a.B\n\t... 19 more\n",
            "NoClassDefFoundError -- a/B ClassNotFoundException -- a.B",
        ),
    ],
)
def test_a_trace_at_the_end_is_a_failure(exit_code, output, message):
    assert systemds.failure(exit_code, output, 512) == {"reason": "error", "message": message}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dml": {"script": "a", "args": {"x": "a=b"}}}, "dml.args.x: SystemDS would misread"),
        *[
            ({"dml": {"script": "a", "args": ["-1", value]}}, "dml.args.1: SystemDS would misread")
            for value in ("", "-stats", "--", '"a', 'a"')
        ],
        ({"dml": {"script": "a", "args": "1 2"}}, "dml.args: expected a mapping such as .* or a list"),
        ({"dml": {"script": "a", "args": [1]}, "matrix": {"a": [1]}}, "dml.args: a point's values are named"),
        ({"dml": {"script": "a", "options": ["stats"]}}, 'dml.options.0: SystemDS would ignore "stats"'),
        ({"dml": {"script": "a", "options": ["-explain hops"]}}, r"Write \[-explain, hops\]"),
        ({"dml": {"script": "a", "options": ["-stats", "-nvargs", "a=1"]}}, "dml.options.1: -nvargs .* Use dml.args"),
        ({"dml": {"script": "a", "options": ["--help"]}}, "would keep the script from running"),
        ({"dml": {"script": "a", "filesystem": "hfds"}}, 'Did you mean "hdfs"'),
        ({"nodes": 2}, "nodes: does not go with dml"),
        ({"run": "true"}, "run: does not go with dml"),
        ({"resources": {"memory": "100M"}}, "resources.memory: SystemDS needs 256M"),
    ],
)
def test_refusals(fields, cause):
    with pytest.raises(InvalidJob, match=cause):
        parse({"name": "a", "dml": {"script": "a"}, **fields})


def fingerprint_with(**keys):
    spec = parse({"name": "a", "dml": {"script": "a", "args": {"rows": 1}, **keys}})
    return fingerprint({**spec, "_files": {"dml.script": "print($rows)"}}, None)


def test_a_job_without_the_newer_keys_has_the_fingerprint_of_the_first_release():
    assert fingerprint_with() == "b590184dc2ee97c0778efb008f4bbe23621847567fbc736745022fbb87df16ea"


def test_defaults_that_are_spelt_out_change_no_fingerprint():
    assert fingerprint_with(filesystem="local", options=[]) == fingerprint_with()


def test_arguments_options_and_the_file_system_count_in_the_fingerprint():
    changes = [{}, {"args": [1, 2]}, {"args": [2, 1]}, {"options": ["-seed", 1]}, {"filesystem": "hdfs"}]
    assert len({fingerprint_with(**keys) for keys in changes}) == len(changes)


def test_estimates_leave_out_what_the_compiler_only_guesses():
    explanation = """
------(549) u(stop) [-1,-1,-1,-1] [0,0,0 -> 0MB]
------(563) PRead X [1000000,100,1000,-1] [0,0,763 -> 763MB] [rblk]
------(568) fcall ./lib.dml sq (563) [-1,-1,1000,-1] [763,0,- -> 0MB], CP
--------(571) b(>) (563,2) [1000000,100,1000,-1] [763,0,763 -> 1526MB], CP
------(580) dg(rand) (572) [-1,5,1000,-1] [0,0,9999 -> 9999MB], CP
------(602) ua(+RC) (580) [0,0,-1,-1] [9999,0,0 -> 9999MB], CP
"""
    assert systemds.operator_estimates(explanation) == ([0, 763, 1526], 1)
