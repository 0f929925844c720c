"""Real headless Chromium, with a camera that plays a generated walk.

with chromium(write_camera(walk, path)) as browser, Tab(browser, server.link) as tab:
    tab.press("Start scan")
"""

import re
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import cv2
import numpy as np
from playwright.sync_api import expect, sync_playwright

from support.cameras import READ_CAMERA, camera_of
from support.needs import ROOT, lacking, program

PATIENCE_MS = 180_000  # WebGL in software is slow, and so is a busy machine
PHONE = {"viewport": {"width": 320, "height": 560}, "has_touch": True, "is_mobile": True}
# The app works without its 3D view, and tests that need none are much quicker so.
NO_WEBGL = "HTMLCanvasElement.prototype.getContext = () => null;"

# Logged, though the page deals with them.
_EXPECTED_ERRORS = ("Failed to load resource", "Error creating WebGL context")
_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",
    "--allow-loopback-in-peer-connection",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
    "--disable-quic",
]


def write_camera(pictures, path, fps=15):
    """Chromium plays this file round and round."""
    height, width = pictures[0].shape[:2]
    with path.open("wb") as file:
        file.write(f"YUV4MPEG2 W{width} H{height} F{fps}:1 Ip A1:1 C420jpeg\n".encode())
        for picture in pictures:
            file.write(b"FRAME\n" + cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420).tobytes())
    return path


def decode(screenshot):
    return cv2.imdecode(np.frombuffer(screenshot, np.uint8), cv2.IMREAD_COLOR_RGB)


def needs_the_app():
    if not (ROOT / "edge/static/page.html").exists():
        lacking("the app, which `npm run build` in edge/web bundles")


@contextmanager
def chromium(camera=None):
    needs_the_app()
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, launch(playwright.chromium, camera) as browser:
        yield browser


def launch(browser_type, camera=None, cameras=1):
    """With a camera that plays that file, or else with so many that show a test pattern."""
    flags = [*_FLAGS, f"--use-fake-device-for-media-stream=device-count={cameras}"]
    flags += [f"--use-file-for-fake-video-capture={camera}"] if camera else []
    return closing(browser_type.launch(executable_path=program("chromium"), args=flags))


class Tab:
    """A page in a profile of its own. On closing, it fails if the page threw or asked another host for anything."""

    def __init__(self, browser, link, script=None, **options):
        options = {**PHONE, "permissions": ["camera"], "reduced_motion": "reduce", **options}
        self.context = browser.new_context(ignore_https_errors=True, **options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self.requests, self.faults = [], []
        self._own = link if link.startswith("file:") else "://".join(urlsplit(link)[:2]) + "/"
        self.context.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        self.page.on("console", self._note)
        if script:
            self.page.add_init_script(script)
        self.page.goto(link)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.page.locator("body").aria_snapshot(), *self.faults, sep="\n")
        self.context.close()
        assert not self.faults, self.faults
        foreign = [url for url in self.requests if not url.startswith((self._own, "blob:", "data:"))]
        assert not foreign, foreign

    def _note(self, message):
        if message.type == "error" and not any(expected in message.text for expected in _EXPECTED_ERRORS):
            self.faults.append(message.text)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=isinstance(name, str))

    def press(self, name):
        self.button(name).click()

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def download(self, choice):
        """By its purpose, as in "For 3D printing", or by its format."""
        self.press("Download")
        if not str(getattr(choice, "pattern", choice)).startswith("For "):
            self.page.get_by_text("All formats").click()
            choice = re.compile(f"^{choice}") if isinstance(choice, str) else choice
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=choice).click()
        return download.value

    def wait_for_splats(self, at_rest=False):
        """Until some are drawn and, if `at_rest`, nothing is left to draw."""
        rest = '[aria-busy="false"]' if at_rest else ""
        self.page.wait_for_selector(f'canvas[data-splats]:not([data-splats="0"]){rest}', state="attached")

    def camera(self):
        """The lens and world_from_camera, once the view has come to rest."""
        self.wait_for_splats(at_rest=True)
        return camera_of(self.page.evaluate(f"() => {{ {READ_CAMERA} }}"))

    def picture(self):
        """What the scene's canvas shows, RGB, without the controls that lie over it."""
        style = ".screen > :not(.stage), #toasts { visibility: hidden } .stage { background: black !important }"
        return decode(self.page.locator("canvas").screenshot(style=style))
