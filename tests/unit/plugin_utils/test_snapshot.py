import contextlib
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from ansible import constants
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import contents_of
from ansible_collections.jobyard.core.plugins.module_utils._operations import payload
from ansible_collections.jobyard.core.plugins.module_utils._store import snapshots
from ansible_collections.jobyard.core.plugins.module_utils._store.files import IGNORE_MARKER
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile import workdir
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import from_mapping
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.packing import Packer
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.snapshot import (
    run_package_hook,
    take_snapshot,
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The tests work in an empty folder, and git reads no settings from outside it."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def write(*names, text=""):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def git(command):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *command.split()], check=True, capture_output=True)


def job(**fields):
    mapped = from_mapping({"name": "train", "run": "true", "workdir": ".", **fields}, os.getcwd())
    return {**mapped, "file": os.path.abspath("job.yml")}


def shipped(**fields):
    return [name for name in names_in(take_snapshot(job(**fields))) if not name.endswith(".gitignore")]


def names_in(snapshot):
    return [source.member.name for source in snapshot["sources"]]


@contextlib.contextmanager
def archive_of(snapshot, tmp_path):
    """As a back end gets it from the store."""
    store = Store(str(tmp_path / "store"))
    store.create()
    payload.install_snapshot(store, snapshot["digest"], Packer(snapshot, tmp_path).archive())
    with snapshots.archive(store, snapshot["digest"]) as path, tarfile.open(path) as archive:
        yield archive


def digest(**fields):
    return contents_of(take_snapshot(job(**fields))["digest"])


@pytest.mark.parametrize("in_repository", [False, True])
def test_nested_ignore_rules_are_honoured(in_repository):
    if in_repository:
        git("init")
    write(".gitignore", text="*.log\r\n/build/\r\n")
    write("src/.gitignore", text="!keep.log\ncache\n")
    write("a.py", "a.log", "cache", "build/x", "src/build/x", "src/keep.log", "src/b.log", "src/cache/x")
    assert shipped() == ["a.py", "cache", "src/build/x", "src/keep.log"]
    assert Path(".git").exists() is in_repository


def test_rules_deep_in_a_plain_folder_are_honoured():
    write("a.log", "x/y/a.log", "x/y/a.py")
    write("x/y/.gitignore", text="*.log")
    assert shipped() == ["a.log", "x/y/a.py"]


def test_git_is_needed_only_where_there_are_rules(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    write("a.py")
    assert shipped() == ["a.py"]
    write(".gitignore")
    with pytest.raises(InvalidJob, match="Install git"):
        shipped()


def test_tracked_files_are_shipped_although_ignored_unless_deleted():
    git("init")
    write("tracked.log", "deleted.py", "untracked.log", "untracked.py")
    git("add tracked.log deleted.py")
    write(".gitignore", text="*.log")
    os.remove("deleted.py")
    assert shipped() == ["tracked.log", "untracked.py"]


def test_a_workdir_inside_a_repository_follows_the_rules_above_it():
    git("init")
    write(".gitignore", text=".env")
    write("other.py", "src/a.py", "src/.env")
    assert shipped(workdir="src") == ["a.py"]


def test_a_repository_that_git_will_not_read_is_refused_rather_than_shipped_whole():
    git("init")
    write(".gitignore", text=".env")
    write("src/a.py", "src/.env")
    write(".git/config", text="[damaged")
    with pytest.raises(InvalidJob, match=r"git cannot list .*bad config"):
        shipped(workdir="src")


@pytest.mark.parametrize("rule", ["build", "build/", "/build/*", "*"])
def test_a_workdir_that_its_repository_ignores_follows_its_own_rules(rule):
    git("init")
    write(".gitignore", text=rule)
    write("build/.gitignore", text="*.tmp")
    write("build/app", "build/app.tmp")
    assert shipped(workdir="build") == ["app"]


def test_a_submodule_is_shipped_by_its_own_rules_and_without_its_git_file():
    write("../library/.gitignore", text="*.o")
    write("../library/lib.c")
    for command in ("init", "add .", "commit -m first"):
        git(f"-C ../library {command}")
    git("init")
    git(f"-c protocol.file.allow=always submodule add {os.path.abspath('../library')} vendor")
    write("vendor/lib.o", "vendor/new.c")
    assert shipped() == [".gitmodules", "vendor/lib.c", "vendor/new.c"]
    assert shipped(include=["**"]) == [".gitmodules", "vendor/lib.c", "vendor/lib.o", "vendor/new.c"]


def test_include_ships_what_is_ignored_and_must_match():
    write(".gitignore", text="dist\n*.bin")
    write("dist/a/b.whl", "data.bin")
    assert shipped(include=["dist/**"]) == ["dist/a/b.whl"]
    with pytest.raises(InvalidJob, match='include: "dsit" matches nothing'):
        shipped(include=["dist", "dsit"])


@pytest.mark.parametrize("in_repository", [False, True])
def test_the_job_file_fetched_folders_and_special_files_stay_out(in_repository):
    if in_repository:
        git("init")
    write("a.py", "job.yml", "sub/job.yml", f"results/train/{IGNORE_MARKER}", "results/train/deep/model", ".jobyard/x")
    os.mkfifo("pipe")
    assert shipped() == shipped(include=["**"]) == ["a.py", "sub/job.yml"]


@pytest.mark.parametrize(("limit", "value"), [("MOST_FILES", 2), ("MOST_BYTES", 10)])
def test_a_workdir_over_a_limit_is_refused_with_its_largest_file(monkeypatch, limit, value):
    monkeypatch.setattr(workdir, limit, value)
    write("small", text="1")
    write("large", text="123456789")
    assert shipped() == ["large", "small"]
    write("one more", text="1")
    with pytest.raises(InvalidJob, match="the largest so far is large"):
        shipped()


def test_an_archive_has_links_as_links_and_keeps_odd_names_and_the_executable_bit(tmp_path):
    git("init")
    odd = ["a b\n'é", os.fsdecode(b"latin\xe9")]
    write("../outside/data", "run.sh", *odd, text="content")
    os.chmod("run.sh", 0o700)
    links = {"folder": "../outside", "dangling": "/nowhere", "loop": "."}
    for name, destination in links.items():
        os.symlink(destination, name)
    with archive_of(take_snapshot(job()), tmp_path) as archive:
        assert {member.name: member.linkname for member in archive if member.issym()} == links
        files = {each.name: (archive.extractfile(each).read(), each.mode & 0o100) for each in archive if each.isfile()}
    assert files == {"run.sh": (b"content", 0o100)} | dict.fromkeys(odd, (b"content", 0))


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ("echo edit >> a", True),
        ("mv a b", True),
        ("chmod +x a", True),
        ("touch empty", True),
        ("ln -sfn other link", True),
        ("touch -d 2001-01-01 a", False),
        ("chmod 600 a", False),
        ("echo edit >> job.yml", False),
        ("git init -q; git add .", False),
    ],
)
def test_what_changes_a_digest(change, counts):
    write("a", "job.yml")
    os.symlink("a", "link")
    before = digest()
    subprocess.run(change, shell=True, check=True)
    assert (digest() != before) is counts


def test_a_copy_elsewhere_has_the_same_known_digest():
    write("src/a.py", text="print(1)\n")
    shutil.copytree(".", "../a copy")
    # It is part of the fingerprint, so it may never change.
    assert digest() == digest(workdir="../a copy") == "9665871f09dbfbb4a84e3d4724c93bde"


@pytest.mark.parametrize("change", [lambda: write("a", text="edited"), lambda: os.remove("a")], ids=["edit", "delete"])
def test_a_change_before_packing_is_refused(tmp_path, change):
    write("a", text="first")
    snapshot = take_snapshot(job())
    change()
    with pytest.raises(InvalidJob, match="changed while it was being packed"):
        Packer(snapshot, tmp_path).archive()


def test_the_package_hook_runs_beside_the_job_file_and_its_failure_stops_the_submit():
    write("src/a")
    lines = []
    with pytest.raises(InvalidJob, match=r"hooks\.package exited with 3"):
        run_package_hook(job(workdir="src", hooks={"package": "ls; echo $JOB_NAME >&2; exit 3"}), lines.append)
    assert lines == ["src", "train"]


def pem(kind):
    return f"-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n"


@pytest.mark.parametrize(
    ("name", "text", "is_secret"),
    [
        ("deploy", pem("OPENSSH PRIVATE KEY"), True),
        ("conf/tls", pem("CERTIFICATE") + pem("PRIVATE KEY"), True),
        ("server.key", "# for the proxy\n" + pem("RSA PRIVATE KEY"), True),
        ("signing.asc", pem("PGP PRIVATE KEY BLOCK"), True),
        ("account.json", '{"type": "service_account", "private_key": "-----BEGIN PRIVATE KEY-----"}', True),
        ("putty", "PuTTY-User-Key-File-3: ssh-ed25519", True),
        (".ssh/id_ed25519", "", True),
        (".vault_pass", "word", True),
        ("id_rsa.pub", "ssh-rsa AAAA", False),
        ("ca.pem", pem("CERTIFICATE"), False),
        ("test_keys.py", f"KEY = '''\n{pem('PRIVATE KEY')}'''", False),
    ],
)
def test_a_private_key_is_left_out_and_named_unless_included(name, text, is_secret):
    write(name, text=text)
    said = []
    assert names_in(take_snapshot(job(), said.append)) == ([] if is_secret else [name])
    assert (name in "".join(said)) is is_secret
    assert shipped(include=[name]) == [name]


@pytest.mark.parametrize(
    ("setting", "value"), [("DEFAULT_VAULT_PASSWORD_FILE", "word"), ("DEFAULT_VAULT_IDENTITY_LIST", ["dev@word"])]
)
def test_the_vault_password_file_is_left_out_unless_included(monkeypatch, setting, value):
    monkeypatch.setattr(constants, setting, value)
    write("word", "a.py")
    assert shipped() == ["a.py"]
    assert shipped(include=["word"]) == ["a.py", "word"]


@pytest.mark.parametrize("sign", ["pyvenv.cfg", "conda-meta/history"])
def test_a_virtual_environment_is_left_out_and_does_not_count_towards_the_limit(monkeypatch, sign):
    write(f"tools/env/{sign}", "tools/env/bin/pip", "env/a.py")
    assert shipped(include=["tools/env"]) == ["env/a.py", "tools/env/bin/pip", f"tools/env/{sign}"]
    monkeypatch.setattr(workdir, "MOST_FILES", 1)
    assert shipped() == ["env/a.py"]


def test_a_link_that_leaves_workdir_brings_what_the_repository_has_and_does_not_ignore(tmp_path):
    git("init")
    write(".gitignore", text="*.o\ndata/")
    write("src/a.py", "lib/x.py", "lib/x.o", "lib/id_rsa", "lib2/y.py", "data/big", "one.sh", "../outside", text="v1")
    links = {"lib": "../lib", "one": "../one.sh", "data": "../data", "out": "../../outside", "in": "a.py"}
    links |= {"absolute": os.path.abspath("one.sh"), "git": "../.git/config", "via": "lib/x.py"}
    for name, destination in links.items():
        os.symlink(destination, f"src/{name}")
    os.symlink("../one.sh", "lib/further")
    os.symlink("../lib", "lib/loop")
    snapshot = take_snapshot(job(workdir="src"))
    with archive_of(snapshot, tmp_path) as archive:
        contents = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    assert {name for name in contents if "loop" not in name} == {"a.py", "lib/further", "lib/x.py", "one"}
    assert set(contents.values()) == {b"v1"}
    assert {name for name in snapshot["spec"]["_shipped"]["links"] if "/" not in name} == {
        "absolute",
        "data",
        "git",
        "out",
    }
    assert {"data/big", "lib/x.o"} < set(shipped(workdir="src", include=["data", "lib/*.o"]))
    write("lib/x.py", text="v2")
    assert digest(workdir="src") != contents_of(snapshot["digest"])


@pytest.mark.parametrize("through_link", [False, True])
@pytest.mark.parametrize(
    ("include", "named"),
    [
        (["**"], []),
        (["data"], []),
        (["data/*", "data/*.txt"], []),
        (["data", "data/id_rsa"], ["data/id_rsa"]),
        (["data/*.key"], ["data/tls.key"]),
        (["data/venv/**"], ["data/venv/pyvenv.cfg"]),
    ],
)
def test_a_glob_that_only_happens_on_a_key_or_an_environment_does_not_ship_it(through_link, include, named):
    git("init")
    folder = "data" if through_link else "src/data"
    write("src/a.py", *(f"{folder}/{name}" for name in ("set", "id_rsa", "vault_pass.txt", "venv/pyvenv.cfg")))
    write(f"{folder}/tls.key", text=pem("PRIVATE KEY"))
    if through_link:
        os.symlink("../data", "src/data")
    assert shipped(workdir="src", include=include) == sorted(["a.py", "data/set", *named])
