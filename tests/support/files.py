import contextlib
import os
from pathlib import Path


def files_holding(words, folders):
    found = []
    for path in (Path(parent, name) for folder in folders for parent, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(OSError):  # Sockets, and files that have just gone.
            # A link into /proc/self would lead to one of this process's own files, perhaps a pipe.
            content = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
            if any(word.encode() in content for word in words):
                found.append(path)
    return found
