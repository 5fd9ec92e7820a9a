"""What each rank of a call runs. It travels in the file of the calls, and needs only Python 3.8's standard library.

A result's file has a line of JSON and then a pickle, so that a traceback can be read where the pickle cannot be loaded.
"""

from __future__ import annotations

import json
import operator
import os
import pickle
import sys
import time
import traceback
import types
import zipimport
from typing import IO, Any

_PROTOCOL = 5
_OF_OS_ERRORS = ("errno", "strerror", "filename", "filename2")
_names_in_script: dict[int, tuple[str, object]] = {}  # By id.


class CannotRun(Exception):
    pass


class _Limited:
    def __init__(self, file: IO[bytes], most_bytes: int) -> None:
        self._file = file
        self._most_bytes = most_bytes

    def write(self, data: bytes) -> int:
        if self._file.tell() + memoryview(data).nbytes > self._most_bytes:
            raise CannotRun(f"The result is larger than {self._most_bytes >> 30} GiB. Write it to a file instead.")
        return self._file.write(data)


def main() -> None:
    attachment, stem = sys.argv
    del sys.argv[1:]  # The function may parse them.
    index = json.loads(zipimport.zipimporter(attachment).get_data("index.json"))
    path = f"{stem}.{os.environ['RANK']}"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    sys.path[1:1] = [os.path.normpath(os.path.join(os.environ["JOB_DIR"], each)) for each in index["import_paths"]]
    worker = os.getpid()
    # The script's definitions go there, where pickle looks for them. This file's must not be in their way.
    sys.modules["__jobyard_worker__"], sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        function, calls, is_chunk = _load(attachment, index)
        results = [function(*arguments, **keywords) for arguments, keywords in calls]
        del function, calls
        if os.getpid() == worker:  # A fork of the function's may return too.
            _save(f"{path}.returned", {}, results if is_chunk else results[0], index)
    except SystemExit as leaving:
        if leaving.code in (None, 0):
            sys.exit("The function has called sys.exit instead of returning.")
        raise
    except BaseException as error:
        if os.getpid() == worker:
            _save_error(f"{path}.raised", error, index)
        sys.exit(1)


def _load(attachment: str, index: dict[str, Any]) -> tuple[Any, Any, bool]:
    function_at, calls_at, has_code = index["calls"][os.environ["JOB_CALL"]]
    versions = f"{sys.executable} is Python {_version()}, and the script's is {index['python']}"
    mend = "Give `packages`, which brings the script's version, or activate one in `setup`."
    if has_code and _version() != index["python"]:  # Another version's bytecode would crash this one.
        raise CannotRun(f"The function cannot be loaded: {versions}. {mend}")
    try:
        with open(attachment, "rb") as file:
            return _unpickled(file, function_at), _unpickled(file, calls_at), index["are_chunks"]
    except Exception as error:
        if isinstance(error, ModuleNotFoundError):
            mend = "Ship your own modules with `workdir`, and name the others in `packages`."
        raise CannotRun(f"The function or its arguments cannot be loaded ({error!r}): {versions}. {mend}") from error


def _unpickled(file: IO[bytes], offset: int) -> Any:
    file.seek(offset)
    unpickler = pickle.Unpickler(file)
    value, of_script = unpickler.load(), unpickler.load()
    for name, definition in of_script.items():
        definition.__qualname__ = name
        _names_in_script[id(definition)] = name, definition
        if "." not in name:
            vars(sys.modules["__main__"]).setdefault(name, definition)
    return value


def _version() -> str:
    return f"{sys.version_info[0]}.{sys.version_info[1]}"


def _save_error(path: str, error: BaseException, index: dict[str, Any]) -> None:
    own_frames = error.__traceback__.tb_next if error.__traceback__ else None
    text = "".join(traceback.format_exception(type(error), error, own_frames))
    header = {"time": time.time(), "traceback": text, "refusal": str(error) if isinstance(error, CannotRun) else None}
    sys.stderr.write(text)
    try:
        _save(path, header, None if header["refusal"] else error, index)
    except Exception:  # It holds something like a lock or a socket.
        _save(path, header, _Bare(error), index)


class _Bare:
    """It is loaded as an exception of the same type and text, without the other attributes."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_error(type(self._error), (str(self._error),), {})


def _has_own_arguments(kind: type[BaseException]) -> bool:
    """pickle would call such an `__init__` with the message that it has made."""
    return kind.__reduce__ in (BaseException.__reduce__, OSError.__reduce__) and isinstance(
        kind.__init__, types.FunctionType
    )


def _new_error(kind: type[BaseException], arguments: tuple[object, ...], attributes: dict[str, Any]) -> tuple[Any, ...]:
    """How to pickle an exception so that its `__init__` is not called."""
    return operator.methodcaller("__new__", kind), (kind,), {"args": arguments, **attributes}


def _save(path: str, header: dict[str, object], value: object, index: dict[str, Any]) -> None:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, each: Any) -> Any:
            if id(each) in _names_in_script:  # A copy of a class would pass no isinstance test there.
                return operator.attrgetter(_names_in_script[id(each)][0]), (sys.modules["__main__"],)
            if each is sys.modules["__main__"]:
                return __import__, ("__main__",)
            if isinstance(each, types.CodeType) and _version() != index["python"]:
                raise CannotRun(f"The result holds code of Python {_version()}, and the script's is {index['python']}.")
            if isinstance(each, BaseException) and _has_own_arguments(type(each)):
                of_system = {name: getattr(each, name) for name in _OF_OS_ERRORS if getattr(each, name, None)}
                return _new_error(type(each), each.args, {**of_system, **vars(each)})
            return super().reducer_override(each)

    with open(f"{path}-draft", "wb") as file:
        file.write(json.dumps(header).encode() + b"\n")
        Pickler(_Limited(file, index["most_bytes"]), _PROTOCOL).dump(value)
    os.replace(f"{path}-draft", path)


if __name__ == "__main__":
    main()
