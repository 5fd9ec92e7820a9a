import pytest
from jobyard import Executor, InvalidJob, _extra_vars
from support.waiting import eventually


def test_a_malformed_variable_is_blamed_and_not_the_inventory(local_user):
    (local_user.folder / "hosts.yml").write_text("all: {hosts: {plain: {}}}")
    said = local_user.jobyard("list", "-i", "hosts.yml", "-e", "a=1", "-e", "{bad", "-v", exits=2).stderr
    assert said.splitlines()[-1].startswith("-e {bad: this is not YAML or JSON")
    assert "DeprecationWarning" not in said  # -v shows all that Ansible prints.


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ('{"token": "hunter2"', "not YAML or JSON"),
        ("[1]", "holds no variables"),
        ("token='hunter2", "not closed"),
        ("./good.yml", "needs @"),
        ("@list.yml", "holds no variables"),
        ("@.", "Is a directory"),
        *((extra, None) for extra in ("a=1 b='c d'", "{a: 1}", "@good.yml", "@vault.yml")),
    ],
)
def test_the_cause_is_named_without_the_value(tmp_path, extra, cause):
    for name, text in {"list": "- a", "good": "a: !vault x", "vault": "$ANSIBLE_VAULT;1.1;AES256\n61"}.items():
        (tmp_path / f"{name}.yml").write_text(text)
    if not cause:
        assert _extra_vars.check(extra, str(tmp_path)) is None
        return
    with pytest.raises(InvalidJob, match=cause) as raised:
        _extra_vars.check(extra, str(tmp_path))
    assert "hunter2" not in str(raised.value)


def test_an_executor_with_variables_starts_ansible_before_its_first_call(tmp_path):
    inventory = tmp_path / "inventory.sh"
    inventory.write_text('#!/bin/sh\n: > "$0.read"\necho {}\n')
    inventory.chmod(0o755)
    with Executor(inventory, extra_vars={"answer": 42}):
        eventually((tmp_path / "inventory.sh.read").exists)
