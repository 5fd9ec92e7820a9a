import pytest
import yaml
from jobyard import _inventories
from jobyard._init import entry
from jobyard._init.inventory_file import add_host, entry_text
from jobyard.runner import InvalidJob

ENTRY = entry_text("new", {"a": "b"})


def lines(indent):
    return f"{' ' * indent}new:\n{' ' * indent}  a: b\n"


# The lines between ( and ) are those that get inserted.
@pytest.mark.parametrize(
    "marked",
    [
        f"(all:\n  hosts:\n{lines(4)})",
        f"# Only a comment\n---\n(all:\n  hosts:\n{lines(4)})",
        f"all:  # mine\n(  hosts:\n{lines(4)})",
        f"all:\n  hosts:\n({lines(4)})\n# The rest\nlab:\n  hosts: {{n1: }}\n",
        f"all:\n   hosts:\n      old:\n# off: 1\n         x: 010\n         # y: 2\n({lines(6)})\n   vars: {{z: no}}\n",
        f"all:\n  vars:\n    key: !vault |\n      $ANSIBLE_VAULT;1.1\n      61\n(  hosts:\n{lines(4)})",
        f"lab:\n  hosts:\n    n[1:4]:(\nall:\n  hosts:\n{lines(4)})",
        f"all: {{hosts: {{old: }}}}\n(ungrouped:\n  hosts:\n{lines(4)})",
        f"all:\n  hosts: &same\n    old:\nlab:\n  hosts: *same\n(ungrouped:\n  hosts:\n{lines(4)})",
    ],
)
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff# From Windows\n", "\r\n")])
def test_lines_are_only_inserted_and_only_once(tmp_path, marked, start, newline):
    before, inserted, after = (start + marked).replace("\n", newline).replace(")", "(").split("(")
    path = tmp_path / "inventory.yml"
    path.write_bytes((before + after).encode())
    for _ in range(2):
        add_host(path, ENTRY)
        assert path.read_bytes().decode() == before + inserted + after


@pytest.mark.parametrize("content", [b'{"all": {}}', b"$ANSIBLE_VAULT;1.1;AES256\n61\n", b"all: [\n", b"# \xe9\n"])
def test_a_file_without_a_place_is_left_alone(tmp_path, content):
    path = tmp_path / "inventory.yml"
    path.write_bytes(content)
    with pytest.raises(InvalidJob, match=f"is unchanged: .* yourself:\n{ENTRY}"):
        add_host(path, ENTRY)
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


def test_a_link_and_a_mode_stay(tmp_path):
    real, link = tmp_path / "dotfiles.yml", tmp_path / "inventory.yml"
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    add_host(link, entry_text("1.10", {"no": "010"}))
    assert yaml.safe_load(real.read_text()) == {"all": {"hosts": {"1.10": {"no": "010"}}}}
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640


def test_what_is_typed_names_the_host_and_how_to_reach_it():
    assert entry.as_typed("ann@hpc.example.org", ["ansible_port=22 ansible_password=hush", "@vars.yml"]) == (
        "hpc.example.org",
        {"ansible_user": "ann", "ansible_port": "22"},
    )
    assert entry.as_typed("localhost", []) == ("localhost", {"ansible_connection": "local"})
    for typed in ("", "-oProxyCommand=x", "hpc:22", "a b", "{{ x }}", "n[1:2]"):
        with pytest.raises(InvalidJob, match="is not a host"):
            entry.as_typed(typed, [])


def variables(backend="slurm", accounts=(), default=None, given=(), is_shared=True, has_job_dirs=False):
    choices = [{"key": "account", "options": dict.fromkeys(accounts, ""), "default": default}]
    found = {
        "backends": {"host": {"choices": []}, backend: {"choices": choices}},
        "scratch": {"typed": "$SCRATCH", "path": "/scratch/ann", "is_shared": is_shared},
        "has_job_dirs": has_job_dirs,
    }
    return entry.variables_for({"found": found, "backend": None, "variables": given}, ask=None)


def test_unasked_only_what_has_no_alternative_is_chosen():
    assert variables(accounts=["lab"])["jobyard_slurm"] == {"account": "lab"}
    assert "jobyard_slurm" not in variables(accounts=["lab"], default="lab")
    assert "jobyard_slurm" not in variables(accounts=["lab", "grant"])
    assert variables(accounts=["lab"], given=["jobyard_slurm", "jobyard_data"]) == {"jobyard_backend": "slurm"}


def test_scratch_is_used_where_the_nodes_see_it_and_no_job_is_left_behind():
    assert variables()["jobyard_data"] == variables("host", is_shared=False)["jobyard_data"] == "$SCRATCH/jobyard"
    for without in (variables(is_shared=False), variables(has_job_dirs=True), variables("yarn")):
        assert "jobyard_data" not in without


@pytest.mark.parametrize(
    ("files", "environment", "applies"),
    [
        ({}, {}, True),
        ({"ansible.cfg": "[defaults]\nforks = 9\n", "hosts": "# An example\n## [web]\n"}, {}, True),
        ({"ansible.cfg": "[defaults]\ninventory = mine.yml\n"}, {}, False),
        ({"other.cfg": "[defaults]\ninventory = mine.yml\n"}, {"ANSIBLE_CONFIG": "other.cfg"}, False),
        ({}, {"ANSIBLE_INVENTORY": "mine.yml"}, False),
        ({"hosts": "n1\n"}, {}, False),
        ({".config/jobyard/inventory.yml": "---\n# Nothing yet\n"}, {}, False),
    ],
)
def test_the_default_inventory_gives_way_to_ansibles(tmp_path, monkeypatch, files, environment, applies):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), **environment})
    monkeypatch.setattr(_inventories, "_ANSIBLES_DEFAULT", tmp_path / "hosts")
    add_host(_inventories.default_path(), ENTRY)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert _inventories.default_applies() == applies
