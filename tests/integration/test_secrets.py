import contextlib
import hashlib
import os
import threading

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from support.cluster import ROOT
from support.files import files_holding
from support.user import HOLD, command_lines
from support.waiting import eventually

RUN = f"""
for value in "$FROM_ENVIRONMENT" "$FROM_VAULT"; do printf %s "$value" | sha256sum >> "$MARKS/sums-$RANK"; done
echo "the tokens are $FROM_ENVIRONMENT and $FROM_VAULT"
{HOLD}
exit 1
"""


@contextlib.contextmanager
def command_lines_seen():
    seen, is_over = set(), threading.Event()

    def watch():
        while not is_over.wait(0.02):
            seen.update(command_lines().values())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        is_over.set()
        watcher.join()


@pytest.mark.parametrize(
    ("target", "hosts", "command"),
    [
        ("pair", 2, ["jobyard", "run", "job.yml"]),
        ("localhost", 1, ["jobyard", "run", "job.yml", "--json"]),
        ("pair", 2, ["ansible-playbook", ROOT / "run_job.yml", "-e", "job_file=job.yml", "--diff"]),
    ],
    ids=["command", "command-locally", "playbook"],
)
def test_a_secret_reaches_the_job_and_nothing_else(user, ssh, short_tmpdir, target, hosts, command):
    # Escaping would change the rest of a value, so the search is for its random part.
    words = [os.urandom(12).hex() for _ in range(2)]
    from_environment, from_vault = values = [f"{word}'\"{{{{ x }}}}$é" for word in words]
    vault = VaultLib([("default", VaultSecret(b"open sesame"))]).encrypt(from_vault).decode()
    (user.folder / "vault.yml").write_text("FROM_VAULT: !vault |\n  " + vault.replace("\n", "\n  "))
    (user.folder / "password").write_text("open sesame")
    (user.folder / "ansible.cfg").write_text("[defaults]\nvault_password_file = password\nlog_path = ansible.log\n")
    user.job(target=target, nodes=hosts, secrets=["FROM_ENVIRONMENT", "FROM_VAULT"], run=RUN, time="4m")
    folders = [user.home, user.folder, short_tmpdir, ssh.home("node01"), ssh.home("node02")]

    held = []

    def look_and_finish():
        try:
            eventually(lambda: all(len(user.marked(f"sums-{rank}")) == 2 for rank in range(hosts)))
            held.extend(
                (os.path.basename(path), os.stat(path).st_mode & 0o777) for path in files_holding(words, folders)
            )
        finally:
            user.finish()

    with command_lines_seen() as seen:
        looking = threading.Thread(target=look_and_finish)
        looking.start()
        result = user.call(
            *command,
            *("-vvvv", "-e", "@vault.yml"),
            exits=1 if command[0] == "jobyard" else 2,
            FROM_ENVIRONMENT=from_environment,
            TMPDIR=short_tmpdir,
        )
        looking.join()

    sums = [hashlib.sha256(value.encode()).hexdigest() + "  -" for value in values]
    assert [user.marked(f"sums-{rank}") for rank in range(hosts)] == [sums] * hosts
    output = result.stdout + result.stderr
    assert "the tokens are " in output
    assert "EXEC" in output and "EXEC" in (user.folder / "ansible.log").read_text()
    assert any(b"the tokens are" in line for line in seen)
    for word in words:
        assert word not in output
        assert [line for line in seen if word.encode() in line] == []
    assert held == [("secrets.json", 0o600)] * hosts
    eventually(lambda: not files_holding(words, folders))  # The leader can be a moment ahead of the others.
