"""The user's Ansible configuration applies to the command, and none of it can break the command."""

import json
import os
import re
import shutil
import sys
import tempfile
import textwrap

import pexpect
import pytest
from ansible import constants
from ansible.parsing.vault import VaultLib, VaultSecret
from support.cluster import ROOT
from support.user import HOLD, MARK

CALLBACK = """
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME, CALLBACK_NEEDS_ENABLED = 2.0, "aggregate", "audit", True

    def v2_playbook_on_stats(self, stats):
        print("noise")
        open("audited", "w").close()
"""
VARS_PLUGIN = """
from ansible.plugins.vars import BaseVarsPlugin

class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities):
        return {"from_plugin": each.name for each in entities if each.name == "node01"}
"""
# Each of these would break a playbook that let it through.
HOSTILE = {
    "strategy": "[defaults]\nstrategy = free\nforks = 1",
    "output": "[defaults]\nstdout_callback = oneline\nforce_color = true\nverbosity = 3\nno_log = true",
    "tags": "[tags]\nrun = deploy\nskip = always, untagged, all",
    "timeout": "[defaults]\ntask_timeout = 1\nenable_task_debugger = true",
    "native": "[defaults]\njinja2_native = true\nhash_behaviour = merge\ngathering = smart",
}


def write(user, name, text):
    path = user.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def encrypted(text, password="open sesame", label="default"):
    return VaultLib().encrypt(text, VaultSecret(password.encode()), label).decode()


def two_jobs(user):
    """The second is a gang, and waits for the first on another target."""
    text = f"""
    - name: {user.name}-a
      target: node03
      run: sleep 1.5; echo "first $TEST_HOST" >> {user.marks}/ran
    - name: {user.name}-b
      target: pair
      nodes: {{{{ groups.pair | length }}}}
      after: [{user.name}-a]
      env: {{VERSION: "{{{{ '1.10' }}}}"}}
      run: echo "$VERSION $TEST_HOST" >> {user.marks}/ran
    """
    return write(user, "jobs.yml.j2", text).name


def assert_both_ran(user):
    first, *rest = user.marked("ran")
    assert (first, sorted(rest)) == ("first node03", ["1.10 node01", "1.10 node02"])


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_setting_does_not_break_the_command(user, kind):
    write(user, "ansible.cfg", HOSTILE[kind])
    assert [record["state"] for record in user.json("run", two_jobs(user))] == ["succeeded"] * 2
    assert_both_ran(user)


def test_ansibles_own_error_is_told_under_any_settings_for_output(local_user):
    write(local_user, "ansible.cfg", HOSTILE["output"])
    write(local_user, "hosts.yml", "all: [")
    said = local_user.jobyard("list", "-i", "hosts.yml", exits=2).stderr
    assert said.startswith("Ansible says: Failed to parse") and "\x1b" not in said


@pytest.mark.parametrize("way", ["playbook", "role"])
def test_several_jobs_run_once_under_the_strategy_free_with_one_fork(user, way):
    write(user, "ansible.cfg", HOSTILE["strategy"] + "\njinja2_native = true")
    arguments = ["-e", f"job_file={two_jobs(user)}"]
    if way == "playbook":
        user.call("ansible-playbook", ROOT / "run_job.yml", *arguments)
    else:
        user.play([{"hosts": "pair:node03", "gather_facts": False, "roles": ["jobyard.core.job"]}], *arguments)
    assert_both_ran(user)


def test_in_a_playbook_task_timeout_ends_the_wait_and_not_the_job(local_user):
    user = local_user
    file = user.job(run=f"{HOLD}; {MARK}")
    user.jobyard("run", file, "-d")
    write(user, "ansible.cfg", "[defaults]\ntask_timeout = 2")
    said = user.call("ansible-playbook", ROOT / "run_job.yml", "-e", f"job_file={file}", exits=2).stdout
    assert re.search("Timed out after 2|expected time frame", said)
    user.finish()
    assert user.record("wait", file)["state"] == "succeeded"


def test_a_native_template_that_looks_like_a_mapping_stays_text(local_user):
    user = local_user
    write(user, "ansible.cfg", HOSTILE["native"])
    write(user, "job.json.j2", '{"name": "a", "run": "echo $V", "env": {"V": 1.10, "SUM": "{{ 1 + 1 }}"}}')
    assert user.jobyard("run", "job.json.j2").stdout == "1.10\n"


def test_the_users_callback_runs_and_its_output_stays_out(local_user):
    write(local_user, "mine/audit.py", CALLBACK)
    write(local_user, "ansible.cfg", "[defaults]\ncallback_plugins = mine\ncallbacks_enabled = audit")
    assert local_user.json("list") == []
    assert (local_user.folder / "audited").exists()


def test_variables_come_from_the_configured_inventory_its_folders_and_a_plugin(user, ssh):
    write(user, "mine/vars/extra.py", VARS_PLUGIN)
    write(user, "site/hosts.yml", "lab: {hosts: {node01: }}")
    write(user, "site/group_vars/lab.yml", "jobyard_env: {WORDS: '{{ from_plugin }} {{ from_host }} {{ from_all }}'}")
    write(user, "site/group_vars/all.yml", "from_all: all\nansible_ssh_user: '{{ only_on_real_hosts }}'")
    write(user, "site/host_vars/node01.yml", "from_host: host\nonly_on_real_hosts: '{{ ansible_user }}'")
    write(user, "ansible.cfg", f"[defaults]\ninventory = {ssh.inventory}, site/hosts.yml\nvars_plugins = mine/vars")
    user.inventories = []
    assert user.jobyard("run", user.job(target="lab", run="echo $WORDS")).stdout == "node01 host all\n"


def test_a_connection_variable_of_all_may_be_a_template_that_fails_for_localhost(local_user):
    user = local_user
    names = [name for names in constants.MAGIC_VARIABLE_MAPPING.values() for name in names]
    names += ["ansible_remote_tmp", "ansible_admin_users", "ansible_common_remote_group", "ansible_system_tmpdirs"]
    variables = dict.fromkeys(names, "{{ only_on_real_hosts }}")
    write(user, "hosts.json", json.dumps({"all": {"vars": variables}}))
    user.call(sys.executable, "-c", "from jobyard import runner; runner.connect('hosts.json').close()")


@pytest.mark.parametrize("target", ["node01", "localhost"])
def test_become_in_the_file_applies(user, target):
    if os.getuid() or not shutil.which("su"):
        pytest.skip("no other user: becoming one takes root and su")
    settings = "become = true\nbecome_method = su\nbecome_user = nobody\nbecome_flags = -s /bin/sh"
    write(user, "ansible.cfg", f"[privilege_escalation]\n{settings}")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Pytest's own folders are closed to other users.
        shutil.chown(home, "nobody")
        variables = f"jobyard_home={home} jobyard_login_shell=false ansible_python_interpreter=/usr/bin/python3"
        assert user.jobyard("run", user.job(target=target, run="id -un"), "-e", variables).stdout == "nobody\n"


def test_the_log_file_is_written_and_has_no_secret_and_no_line_of_the_job(user):
    write(user, "ansible.cfg", "[defaults]\nlog_path = ansible.log\nvault_password_file = password")
    write(user, "password", "open sesame")
    write(user, "vault.yml", "KEY: !vault |\n" + textwrap.indent(encrypted("made-up-key"), "  "))
    file = user.job(target="node01", secrets=["TOKEN", "KEY"], run="echo canary $TOKEN $KEY ${#KEY}")
    shown = user.jobyard("run", file, "-vvvv", "-e", "@vault.yml", TOKEN="made-up-token").stdout
    assert shown == "canary ******** ******** 11\n"
    log = (user.folder / "ansible.log").read_text()
    assert "SSH: EXEC" in log and "canary" not in log and "made-up" not in log


@pytest.fixture
def vault_job(user):
    """A job that needs a variable from an encrypted file of its group's."""
    user.inventories.append(write(user, "site/hosts.yml", "lab: {hosts: {node01: }}"))
    write(user, "site/group_vars/lab.yml", encrypted("jobyard_env: {WORD: opened}", label="lab"))
    return user.job(target="lab", run=f"echo it has $WORD; {MARK}")


ASKING = ["ask_vault_pass = true", "vault_identity_list = lab@prompt"]


@pytest.mark.parametrize("setting", ASKING)
def test_on_a_terminal_vault_asks_once_and_without_an_echo(user, vault_job, setting):
    write(user, "ansible.cfg", f"[defaults]\n{setting}")
    command = user.on_terminal("run", vault_job)
    command.expect(r"Vault password.*: ")
    command.sendline("open sesame")
    shown = command.read()
    assert command.wait() == 0, shown
    assert "it has opened" in shown and "sesame" not in shown


def test_a_session_asks_once_for_all_its_calls(user, vault_job):
    write(user, "ansible.cfg", f"[defaults]\n{ASKING[0]}")
    code = f"""
    from jobyard import runner
    with runner.connect({list(map(str, user.inventories))}) as yard:
        print(input("Typed: "), yard.run("job.yml").logs())
    """
    arguments = ["-c", textwrap.dedent(code)]
    python = pexpect.spawn(sys.executable, arguments, cwd=user.folder, env=user.environment, timeout=120)
    for question, answer in [("Vault password: ", "open sesame"), ("Typed: ", "afterwards")]:
        python.expect(question)
        python.sendline(answer)
    assert b"afterwards it has opened" in python.read()
    assert python.wait() == 0


def test_ctrl_c_at_vaults_question_ends_the_command_and_turns_the_echo_on(user, vault_job):
    write(user, "ansible.cfg", f"[defaults]\n{ASKING[0]}")
    command = user.on_terminal("run", vault_job)
    command.expect("Vault password: ")
    command.sendintr()
    assert b"Traceback" not in command.read().encode()
    assert command.getecho()
    assert (command.wait(), user.processes()) == (130, [])


@pytest.mark.parametrize("setting", ASKING)
def test_without_a_terminal_a_question_is_an_error_that_names_the_mend(local_user, setting):
    write(local_user, "ansible.cfg", f"[defaults]\n{setting}")
    said = local_user.jobyard("list", exits=2).stderr
    assert said.startswith("Without a terminal jobyard cannot ask for a password")
    assert "vault_password_file" in said


def test_without_a_terminal_hosts_that_need_no_password_are_reached_under_ask_pass(user):
    write(user, "ansible.cfg", "[defaults]\nask_pass = true\n[privilege_escalation]\nbecome_ask_pass = true")
    assert user.record("run", user.job(target="node01", run="true"))["state"] == "succeeded"


@pytest.mark.parametrize(
    ("password", "cause"), [("open sesame", None), ("wrong", "Decryption failed"), (None, "no vault secrets")]
)
def test_a_vault_id_reads_its_file_and_a_bad_password_is_named(user, vault_job, password, cause):
    if password:
        write(user, "password", password)
        write(user, "ansible.cfg", "[defaults]\nvault_identity_list = lab@password")
    result = user.jobyard("run", vault_job, exits=2 if cause else 0)
    assert cause in result.stderr if cause else result.stdout == "it has opened\n"
    assert user.marked("ran") == ([] if cause else ["node01"])


@pytest.mark.parametrize(("group", "said"), [("all", "YAML parsing failed"), ("lab", "group_vars/lab.yml")])
def test_a_broken_file_of_variables_is_bad_input(user, group, said):
    user.inventories.append(write(user, "site/hosts.yml", "lab: {hosts: {node01: }}"))
    write(user, f"site/group_vars/{group}.yml", "a: [")
    assert said in user.jobyard("list", exits=2).stderr
