#!/bin/sh
# ssh runs this with its question as the argument, and reads the answer from stdout. askpass.py is the other end.
exec "$__JOBYARD_ASKPASS_PYTHON" -IS -c '
import os, signal, socket, sys
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(os.environ["__JOBYARD_ASKPASS_SOCKET"])
    connection.sendall(os.fsencode(os.environ.get("SSH_ASKPASS_PROMPT", "") + "\n" + " ".join(sys.argv[1:])))
    connection.shutdown(socket.SHUT_WR)
    answer = connection.makefile("rb").read()
if not answer and os.getpgid(os.getppid()) == os.getpgrp():  # Or ssh would try empty passwords.
    os.kill(os.getppid(), signal.SIGTERM)
sys.stdout.buffer.write(answer)
' "$@"
