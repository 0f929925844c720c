"""A real `walksplat serve` on loopback, in a process of its own.

with Server(tmp_path) as server:      # small and quick settings; add flags as further arguments
    page.goto(server.link)
    scan = server.wait_for_state(server.upload(video), "done")
"""

import json
import signal
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from urllib.parse import quote

from walksplat.edge.server.access.credentials import Credentials
from walksplat.export.stream.decoder import StreamDecoder

TOKEN = "token-for-the-tests"
QUICK = ("--quality", "fast", "--depth-model", "none", "--max-size", "160", "--max-splats", "3000")
PATIENCE_SECONDS = 300  # the first run compiles the kernels

_LAUNCH = """
import json, sys
from walksplat.edge.cli.main import main
from walksplat.edge.server import limits
vars(limits).update(json.loads(sys.argv.pop(1)))
main()
"""


def command(*arguments, limits=None):
    """The command line of walksplat, with other values for some of edge/server/limits.py."""
    return [sys.executable, "-P", "-c", _LAUNCH, json.dumps(limits or {}), *map(str, arguments)]


def wait_until(condition, seconds=PATIENCE_SECONDS):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


class Client:
    def __init__(self, url, token=TOKEN):
        self.url, self.token = url.rstrip("/"), token
        unchecked = ssl.create_default_context()
        unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=unchecked)
        self._opener = urllib.request.build_opener(*handlers)

    @property
    def link(self):
        return f"{self.url}/#token={self.token}"

    def open(self, method, path, body=None, headers=None):
        """The response, unread. A header whose value is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        headers = {name: value for name, value in headers.items() if value is not None}
        body = json.dumps(body).encode() if isinstance(body, dict | list) else body
        try:
            request = urllib.request.Request(self.url + path, body, headers, method=method)
            return self._opener.open(request, timeout=PATIENCE_SECONDS)
        except urllib.error.HTTPError as refusal:
            return refusal

    def request(self, method, path, body=None, headers=None):
        with self.open(method, path, body, headers) as response:
            return Reply(response.status, response.headers, response.read())

    def scans(self):
        return self.request("GET", "/api/scans").json()

    def scan(self, scan_id):
        return self.request("GET", f"/api/scans/{scan_id}").json()

    def delete_all(self):
        for scan in self.scans():
            assert self.request("DELETE", f"/api/scans/{quote(scan['id'], safe='')}").status == 204

    def wait_for(self, scan_id, condition):
        return wait_until(lambda: condition(scan := self.scan(scan_id)) and scan)

    def wait_for_state(self, scan_id, state):
        """Fails at once if the scan ends in another state."""
        scan = self.wait_for(scan_id, lambda scan: scan["state"] == state or scan["state"] not in ("live", "finishing"))
        assert scan["state"] == state, scan
        return scan

    def post_files(self, files, path="/api/uploads"):
        """`files` is a list of (name, bytes)."""
        boundary = "a-boundary-that-no-test-file-holds"
        part = '--{}\r\nContent-Disposition: form-data; name="files"; filename="{}"\r\n\r\n'
        body = b"".join(part.format(boundary, name).encode() + content + b"\r\n" for name, content in files)
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        return self.request("POST", path, body + f"--{boundary}--\r\n".encode(), headers)

    def upload(self, video):
        reply = self.post_files([(video.name, video.read_bytes())])
        assert reply.status == 201, reply.body
        return reply.json()["id"]

    def watch(self, scan_id):
        """Yields one decoder, whenever more of the stream has come."""
        decoder = StreamDecoder()
        with self.open("GET", f"/api/scans/{scan_id}/stream") as response:
            assert response.status == 200, response.read()
            while data := response.read1():
                decoder.push(data)
                yield decoder
        decoder.finish()


class Server(Client):
    """Keeps its scans in FOLDER/data and its output in FOLDER/server.log. With host 127.0.0.2 it serves HTTPS."""

    def __init__(self, folder, *flags, settings=QUICK, host="127.0.0.1", token=TOKEN, limits=None):
        self.data, self._log = folder / "data", folder / "server.log"
        flags = ("--host", host, "--port", 0, "--data", self.data, *(("--token", token) if token else ()), *flags)
        self._command = command("serve", *settings, *flags, limits=limits)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        """Returns when it is warm. It may be started again after it has stopped."""
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, start_new_session=True)
        try:
            wait_until(lambda: "Listening on" in self.log or self.process.poll() is not None)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        super().__init__(*Credentials(self.data).link().split("#token="))

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_SECONDS)

    def worker_pid(self):
        (pid,) = (pid for pid in children(self.process.pid) if b"process:work" in _proc(pid, "cmdline"))
        return pid


def children(parent):
    pids = (int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit())
    return [pid for pid in pids if f"\nPPid:\t{parent}\n".encode() in _proc(pid, "status")]


def is_running(pid):
    return bool(_proc(pid, "cmdline"))  # a zombie has none


def _proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return b""
