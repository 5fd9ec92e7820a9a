"""A user's program that holds one session. It takes calls as lines of JSON, and answers each when it has returned.

Arguments: the inventory, and the names of the variables that it gives as `extra_vars` and not by its environment.
"""

import json
import os
import sys
import threading
import traceback
from typing import Any

from jobyard import runner

_writing = threading.Lock()


def perform(yard: runner.Session, verb: str, name: str, **options: Any) -> dict[str, Any]:
    if verb == "submit":
        said: list[str] = []
        return {"record": yard.run(**options, wait=False, on_log=said.append).record, "text": "\n".join(said)}
    job = yard.get(name, target="everywhere", run=options.get("run"))
    if verb == "cancel":
        job.cancel()
    elif verb == "wait":
        job.wait(options["timeout"])
    return {"record": job.record, "text": job.logs() if verb == "logs" else ""}


def answer(yard: runner.Session, number: int, call: dict[str, Any]) -> None:
    try:
        reply = perform(yard, **call)
    except (runner.JobyardError, TimeoutError) as error:
        reply = {"error": "crash" if "Traceback" in str(error) else type(error).__name__, "text": str(error)}
    except Exception:
        reply = {"error": "crash", "text": traceback.format_exc()}
    with _writing:
        print(json.dumps([number, reply]), flush=True)


def main(inventory: str, *variables: str) -> None:
    with runner.connect(inventory, extra_vars={name: os.environ.pop(name) for name in variables}) as yard:
        print("ready", flush=True)
        for line in sys.stdin:
            threading.Thread(target=answer, args=(yard, *json.loads(line)), daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
