def test_no_log_hides_the_log_the_hooks_and_the_errors(user):
    play = f"""
    - hosts: node01
      gather_facts: false
      tasks:
        - jobyard.core.host_job: {{name: {user.name}, run: echo canary; exit 3, hooks: {{package: echo canary}}}}
          no_log: true
          ignore_errors: true
          register: failed
        - jobyard.core.job_info: {{name: {user.name}, logs: true}}
          no_log: true
        - jobyard.core.host_job: {{name: {user.name}, run: "true", time: canary}}
          no_log: true
          ignore_errors: true
        - ansible.builtin.import_role: {{name: jobyard.core.job, rolespec_validate: false}}
          vars: {{job_file: job.yml}}
          no_log: true
        - ansible.builtin.assert:
            that:
              - failed.job.log_tail | length == 1 and failed.job.log_tail[0] in failed.hidden_msg
              - failed.msg.startswith("no_log hides the cause")
    """
    user.job(run="echo canary")
    result = user.play(play, "-vvvv", "--diff", ANSIBLE_LOG_PATH=user.folder / "ansible.log")
    assert "canary" not in result.stdout + result.stderr + (user.folder / "ansible.log").read_text()


def test_a_secret_is_masked_in_the_output_of_the_package_hook(local_user):
    file = local_user.job(run="true", secrets=["TOKEN"], hooks={"package": 'echo "with $TOKEN"; exit 1'})
    result = local_user.jobyard("run", file, exits=2, TOKEN="made-up-first\nmade-up-second")
    assert result.stderr.startswith("with ********\n********\n")
