"""Which of a play's hosts are asked for a job, run it, and get its result."""

import re

import pytest
import yaml
from support.plays import control, expect, host_job, play
from support.user import HOLD, MARK

FOUR = "node01:node02:node03:node04"


@pytest.mark.parametrize("forks", [1, 2])
def test_every_member_gets_the_final_result_under_any_number_of_forks(user, forks):
    gather = 'until [ $(wc -l < "$MARKS/ran") = 4 ]; do sleep 0.1; done'
    task = host_job(user, nodes="all", run=f'{MARK}; {gather}; [ $RANK != 3 ] || {{ echo "loss is NaN"; exit 7; }}')
    shown = user.play([play(FOUR, task)], "--forks", forks, exits=2).stdout
    failed = re.findall(r"fatal: \[(\w+)\].*rank 3 on node04 exited with 7\\nloss is NaN", shown)
    assert sorted(failed) == FOUR.split(":")
    assert shown.count("[3] loss is NaN\n") == 1
    assert sorted(user.marked("ran")) == FOUR.split(":")


def test_a_module_that_was_limited_finds_its_job_among_all_the_plays_hosts(user):
    task = host_job(user, run=f"{MARK}; {HOLD}", wait=False) | {"register": "result"}
    user.play([play(FOUR, task)], "--limit", "node04")
    attached = expect("result is not changed", "(result is skipped) == (inventory_hostname != 'node04')")
    user.play([play(FOUR, task, attached)], "--forks", 1)
    user.finish()
    assert user.record("wait", user.name)["hosts"] == ["node04"]
    assert user.marked("ran") == ["node04"]


def test_hosts_that_a_job_does_not_need_are_skipped_even_if_it_fails(user):
    shown = user.play([play(FOUR, host_job(user, nodes=2, run="exit 7"))], exits=2).stdout
    assert sorted(re.findall(r"fatal: \[(\w+)\]", shown)) == ["node01", "node02"]
    assert sorted(re.findall(r"skipping: \[(\w+)\]", shown)) == ["node03", "node04"]


def test_when_chooses_the_hosts_also_on_an_include_and_in_a_rescue(user):
    def job(label, **fields):
        return host_job(user, name=f"{user.name}-{label}", run=f'echo {label} $TEST_HOST >> "$MARKS/ran"', **fields)

    (user.folder / "included.yml").write_text(yaml.safe_dump([job("included")]))
    on_node03 = {"when": "inventory_hostname == 'node03'"}
    tasks = [
        job("one") | on_node03,
        job("gang", nodes="all") | {"when": "inventory_hostname in ['node02', 'node04']"},
        {"ansible.builtin.include_tasks": "included.yml", **on_node03},
        {"block": [{"ansible.builtin.fail": {}, **on_node03}], "rescue": [job("rescue")]},
    ]
    user.play([play(FOUR, *tasks)])
    assert sorted(user.marked("ran")) == [
        "gang node02",
        "gang node04",
        "included node03",
        "one node03",
        "rescue node03",
    ]


def test_under_serial_a_job_runs_once_and_a_job_for_each_host_runs_on_each(user):
    each = host_job(user, name=user.name + "-{{ inventory_hostname }}", run='echo $TEST_HOST >> "$MARKS/each"')
    user.play([play("pair", host_job(user, run=MARK), each, serial=1)])
    assert (user.marked("ran"), user.marked("each")) == (["node01"], ["node01", "node02"])


def test_serial_is_refused_for_a_gang(user):
    result = user.play([play("pair", host_job(user, nodes="all", run=MARK), serial=1)], exits=2)
    assert "serial would split the job's hosts" in result.stdout
    assert user.marked("ran") == []


def test_the_role_runs_a_file_of_several_jobs_once_under_the_strategy_free(user):
    first = {"name": user.name + "-a", "target": "node02", "run": MARK}
    file = user.jobs(first, {"name": user.name + "-b", "target": "node01", "after": [first["name"]], "run": MARK})
    role = {"role": "jobyard.core.job", "job_file": file, "job_again": True}
    user.play([play("pair", expect("job_result.jobs | length == 2"), roles=[role], strategy="free")], "--forks", 1)
    assert user.marked("ran") == ["node02", "node01"]


def test_the_plays_order_does_not_keep_the_first_host_from_a_fork(user):
    user.play([play("pair", host_job(user, run=MARK), order="reverse_inventory")], "--forks", 1)
    assert user.marked("ran") == ["node01"]


def test_under_the_strategy_free_a_host_that_lags_is_not_waited_for(user):
    lag = {
        "ansible.builtin.wait_for": {"path": str(user.marks / "ran"), "timeout": 100},
        "when": "inventory_hostname == 'node01'",
    }
    task = host_job(user, run=MARK, again=True) | {"register": "result"}
    user.play([play("pair", lag, task, expect("result is skipped or result.job.hosts == ['node02']"), strategy="free")])
    assert user.marked("ran") == ["node02"]


def test_a_handler_runs_its_job_although_the_first_host_has_not_notified_it(user):
    notify = {"ansible.builtin.debug": {}, "changed_when": "inventory_hostname == 'node02'", "notify": "Submit"}
    user.play([play("pair", notify, handlers=[host_job(user, run=MARK) | {"name": "Submit"}])])
    assert user.marked("ran") == ["node02"]


def test_a_name_that_differs_between_the_hosts_is_refused(user):
    task = host_job(user, name=user.name + "-{{ inventory_hostname }}", run=MARK)
    assert "name: it differs between the play's hosts" in user.play([play("pair", task)], exits=2).stdout


def test_a_host_does_not_take_the_result_of_another_hosts_file_for_its_own(user):
    for host in ("node01", "node02"):
        (user.folder / f"{host}.yml").write_text(yaml.safe_dump({"name": f"{user.name}-{host}", "run": "true"}))
    role = {"role": "jobyard.core.job", "job_file": "{{ inventory_hostname }}.yml"}
    assert "job_file: it differs between the play's hosts" in user.play([play("pair", roles=[role])], exits=2).stdout
    user.play([play("pair", roles=[role | {"delegate_to": "{{ inventory_hostname }}"}])])
    assert user.record("status", f"{user.name}-node02", "-t", "node02")["state"] == "succeeded"


def test_a_retry_of_a_name_that_differs_between_the_hosts_is_refused(user):
    name = user.name + "-{{ inventory_hostname }}"
    each = host_job(user, name=name, run="true") | {"delegate_to": "{{ inventory_hostname }}"}
    shown = user.play([play("pair", each, control(user, "retry", name=name))], exits=2).stdout
    assert "name: it differs between the play's hosts" in shown


def test_a_task_that_comes_round_again_for_another_host_does_not_take_the_first_result(user):
    task = host_job(user, name=user.name + "-{{ inventory_hostname }}", run=MARK)
    tasks = [task | {"when": "inventory_hostname == wanted"}, {"ansible.builtin.set_fact": {"wanted": "node02"}}]
    (user.folder / "included.yml").write_text(yaml.safe_dump(tasks))
    twice = {"ansible.builtin.include_tasks": "included.yml", "loop": ["same", "same"]}
    user.play([play("pair", twice, vars={"wanted": "node01"})])
    assert user.marked("ran") == ["node01", "node02"]
