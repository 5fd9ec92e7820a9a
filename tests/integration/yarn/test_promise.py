"""At most one attempt at a time, a submit that is safe to repeat, and never a false success."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn import backend
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.resource_manager import ResourceManager
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.web import Silence
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Unavailable, Unreachable
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support import promise
from support.crashes import END
from support.target import ending
from support.user import command_lines
from support.waiting import eventually

slow = pytest.mark.slow


def kill_master(record):
    own = record["native_id"].encode()
    masters = [int(pid) for pid, line in command_lines().items() if line.endswith(b"\0yarn-master\0")]
    promise.kill_at_once([pid for pid in masters if own in processes.read_proc(pid, "environ")])


@slow
@pytest.mark.timeout(900)
def test_a_submit_killed_at_any_step_and_repeated_runs_once(edge, monkeypatch):
    # How often a submit asks for the scheduler's verdict varies, which would shift the numbers of the later steps.
    monkeypatch.setattr(backend.submitting, "_UNDECIDED", ())
    # Nobody can tell a connection that was opened from one that was not, until something is sent.
    steps = promise.survives_killed_submitters(edge, passes_over=["socket.connect"])
    assert {"http.client.send", "os.link application.json", "os.link receipt.json", END} <= set(steps)


@slow
def test_twenty_racing_submits_make_one_application(edge, yarn, witness):
    promise.survives_racing_submits(edge, witness)
    assert len(yarn.applications(edge.name)) == 1


def test_a_cancel_during_the_staging_sends_nothing_and_leaves_nothing(edge, yarn, monkeypatch):
    def cancel_and_stage(run, cluster, stage=backend.localising.stage):
        edge.cancel(force=True)
        return stage(run, cluster)

    monkeypatch.setattr(backend.localising, "stage", cancel_and_stage)
    with pytest.raises(Unreachable, match="while its files were being staged"):
        edge.submit(run="true")
    assert (edge.record()["state"], yarn.applications(edge.name), yarn.folders(edge.name)) == ("cancelled", [], [])


@pytest.mark.parametrize("files", ["deleted", pytest.param("still there", marks=slow)])
def test_an_application_accepted_after_its_submit_was_given_up_runs_nothing(edge, yarn, witness, monkeypatch, files):
    held = []

    def submit(manager, application):
        held.append((manager, application))
        raise Silence("timed out")

    with monkeypatch.context() as patch:
        patch.setattr(ResourceManager, "submit", submit)
        patch.setattr(backend.submitting, "_SENDING_TIMEOUT", 0.5)
        if files == "still there":  # Then its master starts, and only the claim stands in its way.
            patch.setattr(backend.staging.Staging, "delete", lambda _: None)
        with pytest.raises(Unreachable) as error:
            edge.submit(run=witness.held())
    assert not isinstance(error.value, Unavailable)
    assert edge.submit(run=witness.held())["run_number"] == 2
    manager, application = held[0]
    manager.submit(application)
    late = yarn.final_status({"native_id": application["application-id"]})
    assert late == {"deleted": "FAILED", "still there": "KILLED"}[files]
    witness.release()
    assert edge.wait()["state"] == "succeeded"
    witness.check(starts=1, ends=1)


@pytest.mark.parametrize(
    ("which", "retries"), [("both", 1), pytest.param("outer", 1, marks=slow), pytest.param("inner", 0, marks=slow)]
)
def test_a_killed_supervisor_leaves_no_daemon(edge, witness, which, retries):
    promise.survives_a_killed_supervisor(edge, witness, 2, 1, which, retries)


def test_a_killed_master_is_a_loss_and_not_a_second_execution(edge, yarn, witness):
    record = edge.submit(run=promise.hangs_once(witness))
    witness.await_starts()
    kill_master(record)
    assert ending(edge.wait())[:2] == ("failed", "lost")
    witness.check(starts=1, ends=0)
    assert edge.processes() == []
    assert "code" not in yarn.hdfs(yarn.folders(edge.name)[0])


@slow
def test_a_killed_master_is_followed_by_one_further_attempt(edge, yarn, witness):
    record = edge.submit(run=promise.hangs_once(witness), retry={"lost": 1})
    witness.await_starts()
    kill_master(record)
    assert [attempt["reason"] for attempt in edge.wait()["attempts"]] == ["lost", None]
    assert yarn.final_status(record) == "SUCCEEDED"
    witness.check(starts=2, ends=1)


@slow
def test_a_cancel_racing_the_restart_of_a_master_starts_nothing(edge, yarn, witness):
    record = edge.submit(run=promise.hangs_once(witness), retry={"lost": 1})
    witness.await_starts()
    kill_master(record)
    eventually(lambda: len(yarn.rest(f"/apps/{record['native_id']}/appattempts")["appAttempts"]["appAttempt"]) == 2)
    assert edge.cancel()[0]["state"] == "cancelled"
    assert yarn.final_status(record) == "KILLED"
    witness.check(starts=1, ends=0)


@slow
def test_a_job_runs_on_through_a_restart_of_the_resource_manager(edge, yarn, witness):
    record = edge.submit(run=witness.job(f"{witness.hold}; exit 5"), retry={"lost": 1})
    witness.await_starts()
    eventually(lambda: edge.record()["state"] == "running")
    with yarn.without("resourcemanager-1"):
        away = edge.record()
        assert (away["state"], away["message"][:35]) == ("running", "The ResourceManager does not answer")
    eventually(lambda: edge.record()["message"] == "")
    witness.release()
    assert (ending(edge.wait()), yarn.final_status(record)) == (("failed", "error", 5), "FAILED")
    witness.check(starts=1)


@slow
def test_replace_waits_for_a_job_that_is_slow_to_die(edge, witness):
    edge.variables["jobyard_timeouts"]["stop"] = "4s"
    promise.replaces_a_job_that_is_slow_to_die(edge, witness)


@slow
def test_a_finished_application_that_is_submitted_anew_by_hand_runs_nothing(edge, yarn, witness, monkeypatch):
    real, sent = ResourceManager.submit, []
    monkeypatch.setattr(ResourceManager, "submit", lambda *call: (sent.append(call), real(*call)))
    record = edge.run(run=witness.job())
    manager, application = sent[0]
    again = manager.offer().id
    real(manager, application | {"application-id": again})
    assert yarn.final_status({"native_id": again}) == "FAILED"  # The run's end has deleted what a master needs.
    assert (record["state"], edge.record()) == ("succeeded", record)
    witness.check(starts=1, ends=1)
