"""A package index on loopback, with wheels that the test makes."""

import base64
import contextlib
import hashlib
import http.server
import io
import threading
import zipfile

import pytest
from packaging.utils import canonicalize_name

from .cluster import built, make_folder


def wheel(name, version, requires=(), code="", tag="py3-none-any"):
    """Its module has VERSION, and its command, which is called like it, prints that. Returns its name and content."""
    info, packed = f"{name}-{version}.dist-info", io.BytesIO()
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{name}.py": f"VERSION = {version!r}\ndef main():\n    print({name!r}, VERSION)\n{code}",
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires), ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{name}-{version}-{tag}.whl", packed.getvalue()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        index.requests.append(self.path)
        expected = index.login and f"Basic {base64.b64encode(index.login.encode()).decode()}"
        if expected and self.headers["Authorization"] != expected:
            return self._answer(401)
        name = self.path.partition("?")[0].strip("/").rpartition("/")[2]
        if self.path.startswith("/simple/"):
            own = [file for file in index.files if canonicalize_name(file.partition("-")[0]) == name]
            links = [f'<a href="/files/{file}#sha256={index.digest(file)}">{file}</a>' for file in own]
            return self._answer(200 if own else 404, "\n".join(links).encode())
        index.is_open.wait()
        return self._answer(200 if name in index.files else 404, index.files.get(name, b""))

    do_HEAD = do_GET

    def do_CONNECT(self):
        """As a proxy, it lets nothing out."""
        self._answer(403)

    def _answer(self, status, body=b""):
        with contextlib.suppress(ConnectionError):  # The test may have killed the installer.
            self.send_response(status)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


class Index(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/simple"
        self.files, self.requests = {}, []
        self.login = None  # As "user:password".
        self.is_open = threading.Event()  # While it is clear, downloads wait.
        self.is_open.set()

    def add(self, *arguments, **options):
        name, self.files[name] = wheel(*arguments, **options)

    def add_numpy(self):
        self.files |= {path.name: path.read_bytes() for path in built("wheels/installed").parent.glob("numpy-*.whl")}

    def become_default(self, home):
        """As a site's mirror is, by the user's pip.conf."""
        make_folder(home / ".config/pip")
        (home / ".config/pip/pip.conf").write_text(f"[global]\nindex-url = {self.url}\n")

    def digest(self, file):
        return hashlib.sha256(self.files[file]).hexdigest()

    @property
    def walled_in(self):
        """Variables with which an installer reaches nothing but loopback, whether or not the test is isolated."""
        return {"HTTPS_PROXY": f"http://{self.address}", "UV_HTTP_RETRIES": "0", "UV_PYTHON_DOWNLOADS": "never"}

    @property
    def settings(self):
        return {**self.walled_in, "PIP_INDEX_URL": self.url}


@contextlib.contextmanager
def serving():
    with Index() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.is_open.set()
            server.shutdown()


@pytest.fixture
def index():
    """It has alpha 1.0, which needs beta, and beta 1.0."""
    with serving() as server:
        server.add("alpha", "1.0", requires=["beta"])
        server.add("beta", "1.0")
        yield server
