import json
import socket

import pexpect
import pytest
import yaml
from support.user import MARK

BAD_JOBS = {
    "unknown key": ("proc: 2", 'job.yml:4: proc: unknown key. Did you mean "procs"?'),
    "wrong type": ("procs: [2]", "job.yml:4: procs: expected a whole number from 1 to 4,096, not a list."),
    "bare number": ("time: 240", 'job.yml:4: time: "240" has no unit. Write 4h, 240m or 4:00:00.'),
    "missing workdir": ("workdir: /no/such", "job.yml:4: workdir: /no/such is not a folder."),
    "unknown target": (
        "target: pairs",
        'target: "pairs" is not a host or group of the inventory. Did you mean "pair"?',
    ),
    "too many nodes": ("target: pair\nnodes: 3", "nodes: 3 hosts are needed, but only 2 are in the target."),
    "missing secret": (
        "target: pair\nnodes: 2\nsecrets: [UNSET]",
        "secrets: UNSET is neither an Ansible variable nor in the controller's environment.",
    ),
}


@pytest.mark.parametrize(("lines", "message"), BAD_JOBS.values(), ids=BAD_JOBS)
def test_a_bad_job_gets_one_message_and_starts_nothing(user, ssh, lines, message):
    (user.folder / "job.yml").write_text(f"name: {user.name}\nrun: {MARK}\nenv: {{MARKS: {user.marks}}}\n{lines}\n")
    result = user.jobyard("run", "job.yml", exits=2)
    assert (result.stdout, result.stderr) == ("", message + "\n")
    assert user.marked("ran") == []
    for home in (user.home, ssh.home("node01"), ssh.home("node02")):
        assert list(home.glob(f".jobyard/jobs/*/{user.name}")) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.yml"], "absent.yml: No such file or directory."),
        (["run", "a.py"], "a.py is not a job file. To run it, put this after your options: -- python a.py"),
        (["status", "absent"], 'There is no job "absent" on localhost.'),
        (["list", "-i", "absent.yml"], "absent.yml: there is no such inventory."),
        (["list", "-e", "@absent.yml"], "absent.yml: there is no such file of variables."),
        (["status", "a", "--run", "0"], "Invalid value for '--run'"),
        (["wait", "a", "--timeout", "soon"], 'timeout: "soon" is not a duration.'),
    ],
    ids=["job file", "script", "job", "inventory", "variables", "option", "timeout"],
)
@pytest.mark.slow
def test_bad_arguments_are_an_error_in_json_too(local_user, arguments, message):
    result = local_user.jobyard(*arguments, "--json", exits=2)
    assert json.loads(result.stdout)["error"].startswith(message)
    assert result.stderr == ""


@pytest.mark.parametrize("how", ["option", "ansible.cfg"])
def test_a_broken_inventory_is_named_and_the_job_does_not_fall_to_localhost(local_user, how):
    (local_user.folder / "hosts.yml").write_text("gpu:\n  hosts:\n    a: {ansible_host: [\n")
    if how == "option":
        local_user.inventories = ["hosts.yml"]
    else:
        (local_user.folder / "ansible.cfg").write_text("[defaults]\ninventory = hosts.yml\n")
    (message,) = local_user.jobyard("run", local_user.job(run=MARK), exits=2).stderr.splitlines()
    assert "hosts.yml" in message and "YAML" in message
    assert local_user.marked("ran") == []


@pytest.mark.parametrize(
    ("config", "cause"),
    [("[defaults", "Error reading config file"), ("[defaults]\nask_vault_pass = true", "cannot ask for a password")],
    ids=["broken", "prompt"],
)
def test_a_configuration_that_stops_ansible_is_bad_input(local_user, config, cause):
    (local_user.folder / "ansible.cfg").write_text(config)
    (message,) = local_user.jobyard("list", exits=2).stderr.splitlines()
    assert cause in message


def test_an_unreachable_member_stops_a_submit_but_not_a_listing(user):
    with socket.socket() as closed:  # Bound and not listening, so nobody else can take the port.
        closed.bind(("127.0.0.1", 0))
        down = {"ansible_host": "127.0.0.1", "ansible_port": closed.getsockname()[1]}
        user.inventories[1].write_text(json.dumps({"mixed": {"hosts": {"node01": None, "down": down}}}))
        job = user.job(target="mixed", nodes="all", run=MARK)
        for target in ("down", "mixed"):
            (message,) = user.jobyard("run", job, "-t", target, exits=4).stderr.splitlines()
            assert message.startswith("down is unreachable") and "Connection refused" in message
        listing = user.jobyard("list", "-t", "mixed", "--json", exits=4)
    assert "Warning: down is unreachable" in listing.stderr
    assert user.name not in [record["name"] for record in json.loads(listing.stdout)]
    assert user.marked("ran") == []


@pytest.mark.parametrize("has_terminal", [False, True], ids=["pipe", "terminal"])
def test_an_unknown_host_key_is_refused_unless_the_user_accepts_it(user, ssh, has_terminal):
    known_hosts, config = user.home / "known_hosts", user.home / "ssh_config"
    config.write_text(f"UserKnownHostsFile {known_hosts}\nGlobalKnownHostsFile none\n")  # So ssh would ask.
    node = yaml.safe_load(ssh.inventory.read_text())["ssh"]["hosts"]["node01"]
    node |= {"ansible_ssh_common_args": f"-F {config}", "ansible_control_path": "none"}
    user.inventories = [user.home / "inventory.yml"]
    user.inventories[0].write_text(json.dumps({"all": {"hosts": {"stranger": node}}}))
    job = user.job(target="stranger", run=MARK)
    if has_terminal:
        with user.on_terminal("run", job) as terminal:
            terminal.expect_exact("(yes/no/[fingerprint])? ")
            terminal.sendline("no")
            terminal.expect(pexpect.EOF)
        assert terminal.exitstatus == 4
        said = terminal.before
    else:
        said = user.jobyard("run", job, exits=4).stderr
    assert "stranger is unreachable: its host key is unknown" in said
    assert not known_hosts.exists()


def test_mistakes_in_an_inventory_are_named(local_user):
    user, inventory = local_user, local_user.folder / "hosts.yml"
    run = ("run", user.job(run="true"), "-t", "a", "-i", inventory, "-e", "ansible_python_interpreter=/usr/bin/python3")
    inventory.write_text("all: {hosts: {a: {ansible_connection: local, jobyard_env: {CUDA: 12.10}}}}")
    assert f"jobyard_env.CUDA: Ansible reads the value at {inventory}:1 as" in user.jobyard(*run, exits=2).stderr
    inventory.write_text("all: {hosts: {a: {ansible_connection: local, jobyard_backnd: slurm}}}")
    assert 'does not read jobyard_backnd. Did you mean "jobyard_backend"?' in user.jobyard(*run, exits=2).stderr
    inventory.write_text("all: {host: {a: {ansible_connection: local}}}")
    assert "It has no hosts." in user.jobyard(*run, exits=2).stderr
    assert "no host but localhost" in user.jobyard("doctor", "-i", inventory).stderr


def test_a_list_of_commands_is_explained_once_on_a_terminal(local_user):
    shown = local_user.on_terminal("run", local_user.job(run=["echo one", "echo two"])).read()
    assert shown.count("for commands, write run: |") == 1 and "127" in shown


@pytest.mark.slow
def test_a_template_that_runs_away_is_refused(local_user):
    loop = "{% for i in range(100000) %}{% for j in range(100000) %}x{% endfor %}{% endfor %}"
    (local_user.folder / "job.yml.j2").write_text(f"name: a\nrun: {loop}\n")
    assert "10 s of CPU time" in local_user.jobyard("run", "job.yml.j2", exits=2).stderr
