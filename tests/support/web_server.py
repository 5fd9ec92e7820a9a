"""A job's web server. It listens on loopback, and writes its port to $MARKS/port."""

import contextlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOGETHER = threading.Barrier(4)


def mark(name, text):
    Path(os.environ["MARKS"], name).write_text(f"{text}\n")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.answer(self.rfile.read(int(self.headers["Content-Length"])))

    def do_GET(self):
        if self.path == "/socket":
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
            while frame := self.rfile.read(10):  # Four letters, under a mask of zeros.
                self.wfile.write(b"\x81\x04" + frame[6:])
        elif self.path == "/endless":
            with contextlib.suppress(OSError):
                while True:
                    self.wfile.write(bytes(1 << 16))
            mark("cut-off", "yes")
        else:
            if self.path == "/together":
                TOGETHER.wait()
            self.answer(self.path[1:].encode())

    def answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
mark("port", server.server_port)
server.serve_forever()
