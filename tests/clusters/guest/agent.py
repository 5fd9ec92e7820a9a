"""Runs the tests' commands in the guest, one at a time. Each request and each reply is a line of JSON."""

import json
import subprocess
from pathlib import Path

(port,) = Path("/dev").glob("vport*")
with port.open("r+b", buffering=0) as device, open(device.fileno(), "rb", closefd=False) as requests:

    def send(reply):
        with open(device.fileno(), "wb", closefd=False) as replies:
            replies.write(json.dumps(reply).encode() + b"\n")

    send("ready")
    for line in requests:
        request = json.loads(line)
        result = subprocess.run(
            request["argv"], input=request["input"], capture_output=True, text=True, errors="replace"
        )
        send({"code": result.returncode, "stdout": result.stdout, "stderr": result.stderr})
