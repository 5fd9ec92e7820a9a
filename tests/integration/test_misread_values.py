from ansible.parsing.vault import VaultLib, VaultSecret


def test_what_ansible_has_misread_is_refused_before_anything_runs(local_user):
    user = local_user
    play = """
    - hosts: localhost
      gather_facts: false
      ignore_errors: true
      tasks:
        - jobyard.core.host_job: {name: a, run: "true", matrix: {SEED: [9, 010]}}
        - jobyard.core.host_job: {name: a, run: "true", env: {VERSION: 1.10}}
        - jobyard.core.host_job: {name: a, run: "true", env: {PATH: "/x:$PATH"}}
        - jobyard.core.host_job: {name: a, run: "true"}
          vars: {jobyard_env: {AT: 12:30}}
        - jobyard.core.host_job: {name: a, run: "true"}
          vars: {JOBYARD_BACKEND: slurm}
        - jobyard.core.host_job: {name: b, run: echo "got $A $B $C $D", env: {A: 10, B: "010", C: 1.0, D: 0}}
    """
    output = user.play(play).stdout
    for field, line in (("matrix.SEED.1", 6), ("env.VERSION", 7), ("jobyard_env.AT", 10)):
        assert f"{field}: Ansible reads the value at {user.folder}/play.yml:{line} as another number" in output
    assert "env.PATH: values are never expanded" in output and "Write jobyard_backend." in output
    assert "got 10 010 1.0 0\n" in output
    assert [path.name for path in user.home.glob(".jobyard/jobs/*/*")] == ["b"]


def test_a_job_can_be_read_through_a_file_that_has_a_slip(local_user):
    user = local_user
    (user.folder / "job.yml").write_text("name: a\nrun: echo step\n")
    user.jobyard("run", "job.yml")
    (user.folder / "job.yml").write_text("name: a\nrun: echo step #1\n")
    assert user.jobyard("run", "job.yml", exits=2).stderr.startswith("job.yml:2: YAML drops")
    assert user.jobyard("logs", "job.yml").stdout == "step\n"


def test_a_number_is_checked_in_a_file_that_vault_has_encrypted(local_user):
    user = local_user
    password, variables = user.folder / "password", user.folder / "vars.yml"
    password.write_text("open sesame")
    vault = VaultLib([("default", VaultSecret(b"open sesame"))])
    variables.write_bytes(vault.encrypt("jobyard_env:\n  DAY: 2024_01\n"))
    (user.folder / "ansible.cfg").write_text(f"[defaults]\nvault_password_file = {password}\n")
    refusal = user.jobyard("run", user.job(run="true"), "-e", f"@{variables}", exits=2).stderr
    assert f"jobyard_env.DAY: Ansible reads the value at {variables}:2 as another number" in refusal


def test_a_number_is_checked_in_the_inventory(local_user):
    user = local_user
    hosts = user.folder / "hosts.yml"
    hosts.write_text("all:\n  hosts:\n    here: {ansible_connection: local}\n  vars:\n    jobyard_data: 010\n")
    refusal = user.jobyard("run", user.job(target="here", run="true"), "-i", hosts, exits=2).stderr
    assert f"jobyard_data: Ansible reads the value at {hosts}:5 as another number" in refusal
