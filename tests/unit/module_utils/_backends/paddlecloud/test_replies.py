import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud.replies import Reply

ID = "job-0123456789abcdef"


@pytest.mark.parametrize(
    ("stdout", "job_id"),
    [
        (f'{{"code": 0, "data": {{"jobId": "{ID}"}}}}', ID),
        (f'Packing {{3 files}}\n[INFO] 100%\nDone\r\n{{\r\n "groupName": "g",\r\n "jobId": "{ID}"\r\n}}\r\n', ID),
        (f"{{u'groupName': u'g', u'jobId': u'{ID}'}}", ID),
        (f"groupName: g\njobId: {ID}\n", ID),
        (f'{{"code": 9, "message": "taken", "data": {{"jobId": "{ID}"}}}}', None),
        (f"the name is taken by {ID}", None),
        (f'[{{"jobId": "{ID}"}}, {{"jobId": "job-1"}}]', None),
        ('{"jobId": null}', None),
        ('{"jobId": "job-0123', None),
        ("", None),
    ],
)
def test_the_job_id(stdout, job_id):
    assert Reply(0, stdout, "").field("jobId") == job_id


@pytest.mark.parametrize(
    ("reply", "refusal"),
    [
        (Reply(0, 'Uploading\n{"code": "12", "message": "no quota"}', ""), "no quota (code 12)"),
        (Reply(1, "", 'Error: {"code": -1}'), "no message (code -1)"),
        (Reply(2, "", "usage: p [-h]\np: error: bad flag\n"), "p: error: bad flag"),
        (Reply(1, "error: unknown option '--a 1'\nusage: p [-h]\n", ""), "error: unknown option '--a 1'"),
        (Reply(2, "p job train: error: too few\n", "usage: p [-h]\n  --json\n"), "p job train: error: too few"),
        (Reply(2, "", "Oops, 'top' is not a valid command or arg."), "Oops, 'top' is not a valid command or arg."),
        (Reply(1, "Oops...No such cluster.\nChoose from:\n", ""), "Oops...No such cluster."),
        (Reply(1, "", "Error occurred: invalid value for '--a'\n"), "Error occurred: invalid value for '--a'"),
        (Reply(1, "", "Error occurred: the file 'a' is too big\n"), "Error occurred: the file 'a' is too big"),
        (Reply(1, "", "Error occurred: No JSON object could be decoded\n"), None),
        (Reply(1, "Oops...Connection reset by peer\n", ""), None),
        (Reply(0, '{"code": "0", "message": "ok"}', ""), None),
        (Reply(1, "", "Traceback\nKeyError: 'data'"), None),
    ],
)
def test_a_refusal(reply, refusal):
    assert reply.refusal == refusal


@pytest.mark.parametrize(
    ("stdout", "listing"),
    [
        ('[{"jobId": "1", "jobName": "a", "jobStatus": "queue"}]', [("1", "a", "queue")]),
        ('{"code": 0, "data": {"total": 1, "jobs": [{"jobId": "1", "jobName": "a"}]}}', [("1", "a", None)]),
        ('{"code": 0, "data": []}', []),
        ("[]", []),
        ("No data.\n", []),
        ("", None),
        (
            "*** 1. row ***\n  jobName : a  \n    jobId : 1  \n"
            "*** 2. row ***\njobStatus : fail\n    jobId : 2\n  jobName : b\n",
            [("1", "a", None), ("2", "b", "fail")],
        ),
        ("jobId: 1\njobName: a\njobId: 2\njobName: b\njobStatus: queue\n", [("1", "a", None), ("2", "b", "queue")]),
        ('[{"id": "1", "title": "a"}]', None),
        ('{"code": 3, "data": []}', None),
        ("ID NAME\n1 a", None),
    ],
)
def test_a_list_is_empty_only_if_it_surely_is(stdout, listing):
    assert Reply(0, stdout, "").listing == listing
