import hashlib
import shutil

import yaml
from support.cluster import ROOT
from support.target import until
from support.waiting import eventually

TOKEN = "hf_4b1d9c07e2"


def test_a_relaunch_of_the_example_attaches_and_a_failed_job_fails_it(user, slurm):
    shutil.copytree(ROOT / "examples/awx", user.folder, dirs_exist_ok=True)
    host = yaml.safe_load((user.folder / "inventory.yml").read_text())["all"]["hosts"]["hpc"]
    host |= yaml.safe_load(slurm.inventory.read_text())["all"]["hosts"]["slurm"]
    host["jobyard_env"] = {**host.get("jobyard_env", {}), "MARKS": str(user.marks)}
    host["jobyard_setup"] = f'printf %s "$HF_TOKEN" | sha256sum >> "$MARKS/ran"; echo held; {until("finish")}'
    (user.folder / "inventory.yml").write_text(yaml.safe_dump({"all": {"hosts": {"hpc": host}}}))
    (user.home / "password").write_text("open sesame")
    user.environment |= {"ANSIBLE_VAULT_PASSWORD_FILE": str(user.home / "password"), "ANSIBLE_SHOW_CUSTOM_STATS": "1"}
    user.inventories = []
    (user.folder / "vault.yml").write_text(user.call("ansible-vault", "encrypt_string", "-n", "HF_TOKEN", TOKEN).stdout)
    launch = ("ansible-playbook", "play.yml", "-i", "inventory.yml", "-vvv")

    first = user.start(*launch[:-1])
    eventually(lambda: user.marked("ran"))
    user.kill(first)  # As when AWX cancels its job, or loses its pod.
    (job_id,) = slurm.queue("--name=finetune", "--states=RUNNING")

    second, lines = user.start(*launch), []
    for line in second.stdout:
        lines.append(line)
        if line == "[setup] held\n":
            user.finish()
    said = "".join(lines) + second.stderr.read()
    assert second.wait() == 0, said
    assert "Logging in with ********\n" in said and TOKEN not in said
    assert '"loss": "0.333"' in said and f'"slurm_job_id": "{job_id}"' in said
    assert user.marked("ran") == [f"{hashlib.sha256(TOKEN.encode()).hexdigest()}  -"]

    failure = user.call(*launch[:-1], "-e", "epochs=0", exits=2).stdout
    assert "exited with 2" in failure and "Fetch its outputs" not in failure
