"""JOB_DIR: the snapshot's files, the pins, and whatever the job writes."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from pathlib import Path

from .._job.errors import InvalidJob
from .._job.typed import TypedDict
from .._job.types import Intent, SnapshotNote
from . import files
from .store import Run, target_path

NOTES = ".jobyard"
SHIPPED = f"{NOTES}/snapshot.json"


class Beginning(TypedDict):
    """When a run began to write in its starting folder."""

    ns: int  # By the folder's file system.
    skew_ns: int  # How far that clock was ahead of the machine's.
    token: str  # Hosts that see the same one share the folder.


class _Pins(TypedDict):
    links: dict[str, str]  # Where each led.


def _noted_pins(job_dir: Path) -> dict[str, str]:
    note = files.read(job_dir / NOTES / "pins.json", _Pins)
    return note["links"] if note else {}


def starting_folder(intent: Intent) -> Path:
    chdir = intent.get("working_folder") or intent["spec"].get("chdir")
    return target_path(chdir) if chdir else Path(intent["job_dir"])


def mark_of(intent: Intent) -> Path:
    """A file by which a node can tell that its JOB_DIR is the very one that the target has."""
    return Path(intent["job_dir"], NOTES, f"run-{intent['key']}")


def resolve_pins(job_dir: Path, links: dict[str, str]) -> dict[str, str]:
    """Give each link's destination: the one that this JOB_DIR has already noted, else today's."""
    noted = _noted_pins(job_dir)
    pins = {}
    for name, link in links.items():
        pins[name] = noted.get(link) or os.path.realpath(target_path(link))
        if not os.path.exists(pins[name]):
            what = f"was pinned to {pins[name]}, which" if link in noted else "leads nowhere: it"
            raise InvalidJob(f"pin.{name}: {link} {what} does not exist on the target.")
    return pins


def create(intent: Intent) -> None:
    """Make the folder and note its pins."""
    data_root = Path(intent["data_root"])
    is_open = intent.get("is_job_dir_open")
    if not data_root.is_dir():
        data_root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if is_open:
            data_root.chmod(0o711)
    notes = Path(intent["job_dir"], NOTES)
    notes.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # jobyard_data may be open to all, and the first release left the folder to the umask.
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        mode = stat.S_IMODE(notes.parent.stat().st_mode)
        notes.parent.chmod(mode | 0o077 if is_open else mode & ~0o077)
    notes.mkdir(exist_ok=True)
    if not (notes.parents[1] / files.IGNORE_MARKER).exists():  # It may be another account's.
        (notes.parents[1] / files.IGNORE_MARKER).touch()
    os.utime(notes)  # Pruning spares a JOB_DIR that has changed lately.
    links = {link: intent["pins"][name] for name, link in intent["spec"].get("pin", {}).items()}
    if links and not intent.get("is_unsettled"):  # A predecessor may yet move them.
        files.replace(notes / "pins.json", _Pins(links={**links, **_noted_pins(notes.parent)}))


def fill(run: Run) -> list[str]:
    """Make JOB_DIR ready for the run to start in. Returns what the user should be told."""
    notices = _bring_snapshot(run)
    _note_beginning(run.intent)
    return notices


def fill_unless_in_use(run: Run) -> None:
    """Fill JOB_DIR at submit, unless that would change the files of a run that this one is queued behind."""
    from . import sharing  # It builds on this module.

    sharing.reserve(run)
    if all(other.intent["job_dir"] != run.intent["job_dir"] for other in run.ahead()):
        _bring_snapshot(run)
        if not starts_elsewhere(run.intent):  # There, others may write until its turn comes.
            _note_beginning(run.intent)


def _bring_snapshot(run: Run) -> list[str]:
    from . import sharing  # It builds on this module.

    create(run.intent)
    sharing.take_over(run)
    root, digest = Path(run.intent["job_dir"]).resolve(), run.intent["snapshot"]
    note = files.read(root / SHIPPED, SnapshotNote) or {"digest": None, "files": [], "contents": {}}
    if note["digest"] != digest:
        from . import unpacking  # Most attempts unpack nothing, and every node would pay for its imports.

        note = {**unpacking.update(root, run, note, root / SHIPPED), "by": run.intent["key"]}
        files.replace(root / SHIPPED, note)
    return list(note["notices"]) if note.get("by") == run.intent["key"] else []


def starts_elsewhere(intent: Intent) -> bool:
    return starting_folder(intent) != Path(intent["job_dir"])


def beginning_of(intent: Intent) -> Path:
    return Path(intent["job_dir"], NOTES, f"began-{intent['key']}.json")


def _note_beginning(intent: Intent) -> None:
    """From this moment on, what is written in the starting folder is the run's."""
    note = beginning_of(intent)
    if files.exists(note):
        return
    is_used = starts_elsewhere(intent) or any(name.startswith("began-") for name in files.names_in(note.parent))
    try:
        moment = _clock_in(starting_folder(intent) if starts_elsewhere(intent) else note.parent, is_used)
    except OSError:
        moment = time.time_ns()
    with contextlib.suppress(OSError):  # Without it, the run's record gives a rougher time.
        if files.publish(note, Beginning(ns=moment, skew_ns=moment - time.time_ns(), token=os.urandom(8).hex())):
            os.utime(note)  # Its two times are now equal, until the folder is copied.


def _clock_in(folder: Path, is_used: bool) -> int:
    """The time by the folder's file system. In a used folder, wait for a tick, so that all its files are older."""
    with files.draft_beside(folder / "clock") as draft:
        draft.touch()
        first, deadline = draft.stat().st_mtime_ns, time.monotonic() + 2
        while is_used and draft.stat().st_mtime_ns == first and time.monotonic() < deadline:
            time.sleep(0.005)
            draft.touch()
        return draft.stat().st_mtime_ns


def dangling_links(intent: Intent) -> str:
    """A warning about the shipped links that lead nowhere on this host, if there are any."""
    links = intent["spec"]["_shipped"]["links"] if "_shipped" in intent["spec"] else {}
    dangling = [
        f"{name} -> {destination}"
        for name, destination in links.items()
        if not os.path.exists(os.path.normpath(os.path.join(intent["job_dir"], destination)))
    ]
    if not dangling:
        return ""
    more = f" and {len(dangling) - 10} more" if len(dangling) > 10 else ""
    return (
        f"workdir: these links lead nowhere on the target: {', '.join(dangling[:10])}{more}. "
        "What a link leads to is shipped only if it lies in workdir or its repository, and is not ignored."
    )
