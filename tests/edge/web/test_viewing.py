"""The library and the viewer, in Chromium, against a real box that holds a fitted scan."""

import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import NO_WEBGL, Tab, chromium, decode
from support.needs import ROOT
from support.serving import Server, wait_until
from support.walks import orbit_walk
from walksplat.capture.camera import Camera
from walksplat.capture.geometry import look_at, transform
from walksplat.edge.store.folder import ScanFolder
from walksplat.export.depth import surface_depths
from walksplat.export.formats import read_splats
from walksplat.export.formats.ply import write_ply
from walksplat.export.viewpoints import Viewpoints
from walksplat.models.backends.cpu.backend import CpuBackend

SETTINGS = ("--quality", "fast", "--depth-model", "none", "--max-size", "240", "--max-splats", "10000")
# Meta's WebXR emulator, as a phone that looks at a floor a metre and a half away.
WEBXR = """
const device = new IWER.XRDevice({ ...IWER.metaQuest3, supportedFeatures: ["viewer", "local", "hit-test"] });
device.installRuntime({ forceInstall: true });
device.position.set(0, 0, 0);
device.installSEM(class {
  environmentCanvas = Object.assign(document.createElement("canvas"), { hidden: true });
  render() {}
  computeHitTestResults = () => [new Float32Array([1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, -0.3, -1.5, 1])];
});
XRSession.prototype.domOverlayState = { type: "screen" };
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("box"), settings=SETTINGS) as box:
        yield box


@pytest.fixture(scope="module")
def uploaded(browser, box, tmp_path_factory):
    """The folder of a scan that was made from a video in the gallery."""
    video = tmp_path_factory.mktemp("gallery") / "Still life.mp4"
    orbit_walk(count=60, degrees=120).write_video(video)
    with Tab(browser, box.link, script=NO_WEBGL) as tab:
        upload(tab, video)
        tab.sees("You can close this page")
    (scan,) = box.scans()
    box.wait_for_state(scan["id"], "done")
    return shutil.move(box.data / scan["id"], video.with_name("scan"))


@pytest.fixture
def scan(box, uploaded, request):
    """A copy to change."""
    folder = ScanFolder(shutil.copytree(uploaded, box.data / request.node.name[5:50]))
    yield folder
    box.request("DELETE", f"/api/scans/{folder.path.name}")


def upload(tab, path):
    with tab.page.expect_file_chooser() as chooser:
        tab.press("Upload")
    chooser.value.set_files(path)


def viewer(browser, box, scan, **options):
    return Tab(browser, f"{box.link}&scan={scan.path.name}", **options)


def settle(tab):
    expect(tab.button("Measure")).to_be_enabled()
    tab.wait_for_splats(at_rest=True)


def opening_view(box, scan, width, height):
    """The viewer opens where a keyframe was, level, facing the subject, and takes in as much as it did."""
    *_, stream = box.watch(scan.path.name)
    keyframes = scan.load(images=False).segments[0].keyframes
    eye, subject, lens = stream.status["layout"]["opening"][:3], stream.status["subject"], keyframes[0].camera
    (eye,) = (k.world_from_camera[:3, 3] for k in keyframes if np.allclose(k.world_from_camera[:3, 3], eye, atol=1e-4))
    camera = Camera(width, height, lens.focal * np.sqrt(width * height / (lens.width * lens.height)))
    pose = look_at(eye, np.mean([subject["min"], subject["max"]], axis=0))
    return camera, pose, stream.gaussians


def render(gaussians, camera, pose):
    backend = CpuBackend()
    backend.append(gaussians)
    return backend.render(camera, pose)


def psnr(picture, render):
    return -10 * np.log10(np.mean((picture / 255 - render.colour.clip(0, 1)) ** 2))


def test_the_browser_draws_what_the_box_does(browser, box, scan):
    with viewer(browser, box, scan, viewport={"width": 240, "height": 180}, is_mobile=False) as tab:
        settle(tab)
        picture = tab.picture()
    camera, pose, streamed = opening_view(box, scan, 240, 180)
    assert psnr(picture, render(streamed, camera, pose)) >= 48
    assert psnr(picture, render(read_splats(scan.scene_path), camera, pose)) >= 38


def test_every_harmonic_is_drawn(browser, box, scan):
    scene = read_splats(scan.scene_path)[::4].with_degree(3)
    scene.sh[:, 1:] = np.random.default_rng(0).uniform(0.05, 0.2, (15, 3)) * np.resize([1, -1], (15, 3))
    write_ply(scene, scan.scene_path)
    with viewer(browser, box, scan, viewport={"width": 160, "height": 120}, is_mobile=False) as tab:
        settle(tab)
        picture = tab.picture()
    camera, pose, streamed = opening_view(box, scan, 160, 120)
    assert psnr(picture, render(streamed, camera, pose)) >= 48
    assert psnr(picture, render(streamed.with_degree(2), camera, pose)) < 38


def test_two_taps_and_a_distance_set_the_size(browser, box, scan):
    camera, pose, streamed = opening_view(box, scan, 320, 560)
    depth, trust = next(surface_depths(streamed, Viewpoints(camera, [pose]))).T
    # Left and right, where a pixel shows one clear surface: at an edge there is no one true depth.
    trust = cv2.blur(trust * np.isfinite(depth), (7, 7))
    corners = np.array([[60, 260], [200, 260]])
    taps = corners + [np.unravel_index(trust[x : x + 60, y : y + 60].argmax(), (60, 60)) for x, y in corners]
    with viewer(browser, box, scan) as tab:
        settle(tab)
        tab.sees("size is a guess")
        tab.press("Measure")
        for x, y in taps.tolist():
            tab.page.touchscreen.tap(x, y)
        tab.page.get_by_label("True distance").fill("1,5")
        tab.page.get_by_label("Unit").select_option("ft")
        tab.press("Set size")
        tab.sees("· life-size")
    depths = depth[taps[:, 0], taps[:, 1]]
    first, second = transform(pose, camera.rays(taps) * depths[:, None])
    assert scan.record().scale * np.linalg.norm(first - second) == pytest.approx(1.5 * 0.3048, rel=0.1)


def test_the_crop_box_follows_its_handles_and_trims_downloads(browser, box, scan, tmp_path):
    *_, stream = box.watch(scan.path.name)
    subject = stream.status["subject"]
    with viewer(browser, box, scan) as tab:
        settle(tab)
        tab.press("Crop")
        top = tab.page.get_by_role("slider", name="Top")
        top.hover()
        grip = top.bounding_box()
        tab.page.mouse.down()
        tab.page.mouse.move(grip["x"] + grip["width"] / 2, grip["y"] + grip["height"] / 2 + 25)
        tab.page.mouse.up()
        tab.page.get_by_role("slider", name="Right").press("ArrowRight")
        tab.press("Save crop")
        settle(tab)
        assert not tab.picture()[:60].any()
        tab.download("PLY").save_as(tmp_path / "cropped.ply")
    crop = scan.record().crop
    moved = np.round(np.subtract([crop.min, crop.max], [subject["min"], subject["max"]]), 6)
    assert np.sign(moved).tolist() == [[0, 1, 0], [1, 0, 0]]  # y is down
    means = read_splats(tmp_path / "cropped.ply").means
    assert len(means) > 100 and (means > np.subtract(crop.min, 1e-5)).all() and (means < np.add(crop.max, 1e-5)).all()


def test_every_format_downloads(browser, box, scan):
    starts = {"SPZ Small": b"\x1f\x8b", "PLY": b"ply", "SOG": b"PK", "GLB For": b"glTF", "USDZ For": b"PK"}
    with viewer(browser, box, scan, script=NO_WEBGL) as tab:
        for choice, start in starts.items():
            download = tab.download(choice)
            assert download.suggested_filename == f"Still life.{choice.split()[0].lower()}"
            assert download.path().read_bytes().startswith(start)


def test_names_stay_text(browser, box, scan):
    name = """<img src=x onerror="throw 1"> & "été" """.strip()
    with Tab(browser, box.link, script=NO_WEBGL) as tab:
        expect(tab.page.locator(".thumbnail img")).to_be_visible()
        tab.press("Options for Still life")
        tab.press("Rename")
        tab.page.get_by_label("Name", exact=True).fill(name)
        tab.press("Save")
        tab.page.get_by_role("link", name=name).click()
        expect(tab.page.get_by_role("heading", level=1)).to_have_text(name)
        assert scan.record().name == name

        tab.press("Options")
        tab.press("Delete")
        tab.sees(f"Delete “{name}”?")
        tab.press("Delete")
        tab.sees("Turn a short walk")
    assert not scan.path.exists()


def test_a_button_finishes_an_interrupted_scan(browser, box, scan):
    scan.update(state="interrupted")
    with viewer(browser, box, scan, script=NO_WEBGL) as tab:
        tab.press("Finish this scan")
        tab.sees("Improving your scene")
        expect(tab.button("Improve")).to_be_visible()
    assert scan.record().state == "done"


def test_webxr_places_and_sizes_the_subject(browser, box, scan):
    emulator = (ROOT / "edge/web/node_modules/iwer/build/iwer.min.js").read_text()
    subject = list(box.watch(scan.path.name))[-1].status["subject"]
    scan.update(crop=subject)
    with viewer(browser, box, scan, script=f"{emulator};{WEBXR}", viewport={"width": 160, "height": 240}) as tab:
        tab.page.add_style_tag(content=".ar { z-index: 9999 }")
        tab.press("View in AR")
        tab.press("Place in your room")
        tab.sees("Tap to place")
        assert any("scene.spz?preset=ar&box=" in url for url in tab.requests)
        tab.page.touchscreen.tap(80, 100)
        tab.sees("100 %")

        touch = tab.context.new_cdp_session(tab.page)
        for kind, places in (("touchStart", (60, 100)), ("touchMove", (40, 120)), ("touchEnd", ())):
            fingers = [{"id": finger, "x": x, "y": 100} for finger, x in enumerate(places)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        tab.sees("200 %")
        hidden = "main, .ar { visibility: hidden !important }"
        wait_until(
            lambda: np.ptp(decode(tab.page.screenshot(style=hidden)), axis=2).max() > 100
        )  # the flowers' colours
        tab.press("Leave AR")
        expect(tab.page.locator(".ar")).to_have_count(0)


def test_a_large_library_fetches_only_the_pictures_near_the_screen(browser, box, scan):
    copies = [box.data / f"copy {number}" for number in range(60)]
    for copy in copies:
        shutil.copytree(scan.path, copy, ignore=shutil.ignore_patterns("images", "sparse", "*scene*"))
    with Tab(browser, box.link) as tab:
        pictures = tab.page.locator(".thumbnail img")
        expect(pictures.first).to_be_visible()
        assert pictures.count() > 60 and sum("thumbnail" in url for url in tab.requests) < 20
        tab.page.get_by_role("link").last.scroll_into_view_if_needed()
        expect(pictures.last).to_be_visible()
    for copy in copies:
        shutil.rmtree(copy)
