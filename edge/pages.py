"""The viewer as a page of its own: in one file, or in a folder for any web host."""

import base64
import gzip
import io
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

from PIL import Image

from ..capture.arrays import Picture
from ..capture.errors import UserError

STATIC = Path(__file__).resolve().parent / "static"
MODELS = ("model.glb", "model.usdz")  # for AR on Android, and on Apple's devices

_POSTER_QUALITY = 75
_SCRIPT, _STREAM, _POSTER = "viewer.js", "scene.bin", "poster.jpg"
# The browser itself holds a page to this: a single file can ask nobody for anything.
_POLICY = (
    "default-src {own}blob: data:; script-src {own}blob: 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'"
)
_EMBEDDING = """\
Put this folder on any web host that serves HTTPS. Link to it, or paste this into a page, with its address:

<iframe src="https://example.com/FOLDER/" title="{title}" width="640" height="480"
        style="max-width: 100%; border: 0" loading="lazy" allow="fullscreen" allowfullscreen></iframe>

AR opens model.usdz on iPhone and iPad, and model.glb on Android. The host must send .usdz files as model/vnd.usdz+zip.
"""


@dataclass(frozen=True)
class Page:
    title: str
    poster: Picture  # shown until the scene is, and where scripts do not run, as in a mail program's preview

    def alone(self, stream: bytes) -> bytes:
        """The whole page, with the viewer and the scene inside it."""
        parts = {"viewer": _built("page.js.gz"), "scene": stream}
        blocks = [f'<script type="text/plain" id="{name}">{_base64(data)}</script>' for name, data in parts.items()]
        scripts = "\n".join([*blocks, f"<script>{_built('unpack.js').decode()}</script>"])
        return self._html("", f"data:image/jpeg;base64,{_base64(self._jpeg())}", scripts)

    def write_site(self, folder: Path) -> Path:
        """All but the models and the scene's stream. Returns where that belongs."""
        script = f'<script src="{_SCRIPT}" data-scene="{_STREAM}" data-glb="{MODELS[0]}" data-usdz="{MODELS[1]}">'
        files = {
            "index.html": self._html("'self' ", _POSTER, f"{script}</script>"),
            _SCRIPT: gzip.decompress(_built("page.js.gz")),
            _POSTER: self._jpeg(),
            "README.txt": _EMBEDDING.format(title=escape(self.title)).encode(),
        }
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return folder / _STREAM

    def _html(self, own: str, poster: str, scripts: str) -> bytes:
        parts = {"title": escape(self.title), "policy": _POLICY.format(own=own), "poster": poster, "scripts": scripts}
        return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _built("page.html").decode()).encode()

    def _jpeg(self) -> bytes:
        file = io.BytesIO()
        Image.fromarray(self.poster).save(file, "JPEG", quality=_POSTER_QUALITY)
        return file.getvalue()


def _built(name: str) -> bytes:
    if not (STATIC / name).exists():
        raise UserError("the viewer has not been bundled: run `npm run build` in edge/web, or install walksplat again")
    return (STATIC / name).read_bytes()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
