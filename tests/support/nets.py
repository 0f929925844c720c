"""Tiny depth nets with Depth Anything's inputs and outputs, and a hub that serves them."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import onnx.parser

_NET = """<ir_version: 8, opset_import: ["" : 14]>
net (float[B, 3, H, W] pixel_values) => (float[B, H, W] predicted_depth) {{
    inner = Cast<to = {precision}>(pixel_values)
    outer = Cast<to = 1>(inner)
    grey = ReduceMean<axes = [1], keepdims = 0>(outer)
    nearness = Sigmoid(grey)
    gain = Constant<value = float {{{gain}}}>()
    predicted_depth = Mul(nearness, gain)
}}"""


def net_bytes(half=False, gain=1.0):
    """To this net, what is brighter is nearer."""
    precision = onnx.TensorProto.FLOAT16 if half else onnx.TensorProto.FLOAT
    return onnx.parser.parse_model(_NET.format(precision=precision, gain=gain)).SerializeToString()


@contextmanager
def mock_hub(files, silent=False):
    """Serves `files`, by path within any repository. Gives its address, and the list of requests so far."""
    requests, closing = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            if silent:
                closing.wait()
                return b""
            body = files.get(self.path.partition("/resolve/")[2].partition("/")[2])
            revision = self.path.partition("/resolve/")[2].partition("/")[0]
            self.send_response(404 if body is None else 200)
            self.send_header("X-Repo-Commit", revision if len(revision) == 40 else "a" * 40)
            self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            closing.set()
            server.shutdown()
