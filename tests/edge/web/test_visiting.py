"""Looking round finished scenes and passing them on, in Chromium, against a real box."""

import functools
import re
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect

from support import rooms
from support.browser import NO_WEBGL, Tab, chromium
from support.cameras import READ_CAMERA, camera_of
from support.serving import TOKEN, Server
from walksplat.capture.geometry import invert, transform
from walksplat.edge import api
from walksplat.export.viewpoints import Viewpoints
from walksplat.models.backends.cpu.backend import CpuBackend

ROOM, STILL_LIFE = rooms.room(spacing=0.3), rooms.still_life()
BLOCK = {"min": (-0.2, -0.5, -0.2), "max": (0.2, -0.02, 0.2)}
SIDEWAYS = {"width": 568, "height": 270}
SHARE_SHEET = """
navigator.canShare = ({ files }) => files[0].type === "text/html";
navigator.share = async ({ files: [file] }) => {
  const tapped = navigator.userActivation.isActive;
  window.shared = { name: file.name, type: file.type, text: await file.text(), tapped };
};
"""
SAFARI = "DOMTokenList.prototype.supports = (token) => token === 'ar';"
CHROME_ON_IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) CriOS/130.0.0.0 Mobile/15E148 Safari/604.1"
ANDROID = "Mozilla/5.0 (Linux; Android 10; K) Chrome/130.0.0.0 Mobile Safari/537.36"
# Drawing in software is slow. Where only the camera matters, the box draws what it would see.
UNDRAWN = """
for (const name of ["drawArrays", "drawElements", "drawArraysInstanced", "drawElementsInstanced", "clear"])
  WebGL2RenderingContext.prototype[name] = () => {};
window.requestAnimationFrame = (tick) => setTimeout(tick);
Element.prototype.setPointerCapture = () => {};
"""
# Each gesture is its fingers' first and last places.
PLAY = f"""async (gestures) => {{
  const canvas = document.querySelector("canvas"), cameras = [];
  for (const fingers of gestures) {{
    for (const [type, end] of [["pointerdown", 0], ["pointermove", 1], ["pointerup", 1]])
      for (const [pointerId, places] of fingers.entries()) {{
        const [clientX, clientY] = places[end];
        canvas.dispatchEvent(new PointerEvent(type, {{ pointerId, clientX, clientY, isPrimary: !pointerId }}));
      }}
    await new Promise(requestAnimationFrame);
    cameras.push((() => {{ {READ_CAMERA} }})());
  }}
  return cameras;
}}"""
# Those that are off the screen, under something else, or too narrow for their words.
UNUSABLE = """() => [...document.querySelectorAll("button, input, select, [role=slider]")].filter((control) => {
  const { left, right, top, bottom, width } = control.getBoundingClientRect();
  const onTop = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
  const within = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight;
  return width && !(control.contains(onTop) && within && control.scrollWidth <= control.clientWidth);
}).map((control) => control.ariaLabel ?? control.textContent)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("box")) as box:
        yield box


@pytest.fixture
def room(box, request):
    return ROOM.save(box.data / request.node.name[5:40], "Room")


@pytest.fixture
def thing(box, request):
    return STILL_LIFE.save(box.data / request.node.name[5:40], "Block")


def viewer(browser, box, scan, **options):
    return Tab(browser, f"{box.link}&scan={scan.path.name}", **options)


def touch(tab, *moments):
    """Each moment is the places of the fingers."""
    session = tab.context.new_cdp_session(tab.page)
    kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
    for kind, places in zip(kinds, [*moments, []], strict=True):
        fingers = [{"id": finger, "x": x, "y": y} for finger, (x, y) in enumerate(places)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    tab.page.evaluate("new Promise(requestAnimationFrame)")


def test_a_room_is_explained_walked_through_and_left_by_a_labelled_way(browser, box, room):
    with viewer(browser, box, room) as tab:
        _, start = tab.camera()
        tab.sees("Tap the floor to walk there")
        expect(tab.button("Back to start")).to_be_hidden()
        touch(tab, [(200, 330)], [(160, 250)])
        _, turned = tab.camera()
        assert np.allclose(turned[:3, 3], start[:3, 3]) and turned[1, 2] > start[1, 2] + 0.1
        touch(tab, [(160, 300)])
        _, walked = tab.camera()
        assert np.linalg.norm(walked[:3, 3] - start[:3, 3]) > 0.5
        tab.press("Back to start")
        np.testing.assert_allclose(tab.camera()[1], start, atol=1e-6)

        touch(tab, [(140, 280), (180, 280)], [(130, 280), (190, 280)])
        _, nearer = tab.camera()
        assert (nearer[:3, 3] - start[:3, 3]) @ start[:3, 2] > 0.3
        tab.press("Start here")
        tab.sees("now opens here")
        tab.page.reload()
        np.testing.assert_allclose(tab.camera()[1], nearer, atol=1e-6)
        expect(tab.page.locator(".hint")).to_be_hidden()
        tab.press("Tour")
        tab.press("Stop tour")
        assert np.linalg.norm(tab.camera()[1][:3, 3] - nearer[:3, 3]) > 0.3


@pytest.mark.parametrize("place", [ROOM, STILL_LIFE], ids=["room", "object"])
def test_200_random_gestures_never_lose_the_camera(browser, box, place, request):
    random = np.random.default_rng(0)
    swipes = random.uniform(0, (320, 560), (200, 2, 2, 2))
    kinds = zip(swipes, random.integers(3, size=200), strict=True)
    gestures = [[both[:1], both, both[:1, [0, 0]]][kind].tolist() for both, kind in kinds]  # drag, pinch, tap
    with viewer(browser, box, place.save(box.data / request.node.callspec.id), script=UNDRAWN) as tab:
        expect(tab.button("Measure")).to_be_enabled()
        tab.page.wait_for_selector("canvas[data-camera]")
        cameras = list(map(camera_of, tab.page.evaluate(PLAY, gestures)))
    eyes, backend = np.array([pose[:3, 3] for _, pose in cameras]), CpuBackend()
    backend.append(place.gaussians)
    assert place.is_open(eyes).all()
    assert min(backend.render(lens.resized(16, 28), pose).alpha.mean() for lens, pose in cameras) > 0.1
    assert np.ptp(eyes[:, ::2], axis=0).min() > 1 and len(np.unique(eyes.round(1), axis=0)) > 40


def test_from_above_the_ceiling_is_gone_and_the_scale_bar_is_true(browser, box, room):
    room.update(scale=2.0)
    with viewer(browser, box, room, script="localStorage['walksplat.unit'] = 'ft'") as tab:
        tab.camera()
        tab.press("From above")
        lens, pose = tab.camera()
        bar = tab.page.get_by_role("img", name="Scale")
        feet, pixels, picture = int(bar.inner_text().removesuffix(" ft")), bar.bounding_box()["width"], tab.picture()
    ends = lens.project(transform(invert(pose), np.array([[0, 0, 0], [feet * 0.3048 / 2, 0, 0]])))
    assert pixels == pytest.approx(np.linalg.norm(ends[1] - ends[0]), rel=0.02)
    floor = np.array([[-1, 0, 0.9]])
    column, row = lens.project(transform(invert(pose), floor))[0].astype(int)
    seen, true = (
        picture[row, column],
        ROOM.gaussians.colours[np.linalg.norm(ROOM.gaussians.means - floor, axis=1).argmin()],
    )
    np.testing.assert_allclose(seen / np.linalg.norm(seen), true / np.linalg.norm(true), atol=0.03)


def test_every_control_can_be_used_on_a_small_phone_either_way_up(browser, box, room):
    room.update(crop={"min": (-2.9, -2, -1.9), "max": (2.9, 0.1, 2.1)})
    with viewer(browser, box, room, user_agent=CHROME_ON_IPHONE) as tab:

        def check():
            for size in (SIDEWAYS, {"width": 320, "height": 480}):
                tab.page.set_viewport_size(size)
                tab.page.wait_for_function(
                    f"document.querySelector('canvas').dataset.camera && innerWidth == {size['width']}"
                )
                tab.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
                tab.camera()
                assert not tab.page.evaluate(UNUSABLE)

        tab.camera()
        touch(tab, [(160, 280)], [(140, 280)])
        check()
        tab.press("Crop")
        expect(tab.page.get_by_role("slider")).to_have_count(6)
        check()


def test_a_doubtful_number_is_asked_about_and_lengths_follow_the_unit(browser, box, room):
    with viewer(browser, box, room, viewport={"width": 320, "height": 420}) as tab:
        tab.camera()
        tab.press("Measure")
        for x in (100, 220):
            tab.page.touchscreen.tap(x, 130)
        tab.page.get_by_label("True distance").fill("1,200")
        tab.press("Set size")
        expect(tab.button("1.2 cm")).to_be_visible()
        assert room.record().scale is None
        tab.press("12 m")
        tab.sees("· life-size")
        tab.press("Measure")
        for x in (100, 220):
            tab.page.touchscreen.tap(x, 130)
        tab.sees("are 12 m apart")
        tab.page.get_by_label("Unit").select_option("in")
        tab.sees("are 472 in apart")

        tab.press("Options")
        tab.page.keyboard.press("Escape")
        expect(tab.page.get_by_role("dialog")).to_have_count(0)
        tab.sees("are 472 in apart")
        tab.page.keyboard.press("Escape")
        expect(tab.button("Share")).to_be_visible()


def test_an_empty_crop_is_named_and_is_not_saved(browser, box, room):
    empty = room.update(crop={"min": (-0.6, -1.6, -0.6), "max": (-0.4, -1.4, -0.4)}).crop
    with viewer(browser, box, room, viewport={"width": 320, "height": 420}) as tab:
        tab.sees("The crop box is empty")
        tab.press("Crop")
        tab.page.get_by_role("slider", name="Top").press("ArrowUp")
        tab.press("Save crop")
        tab.sees("Nothing is inside the box")
        assert room.record().crop == empty
        tab.press("Remove crop")
        expect(tab.button("From above")).to_be_visible()


@pytest.mark.parametrize("by", ["finger", "mouse"])
def test_a_double_tap_counts_once(browser, box, room, by):
    with viewer(browser, box, room, script=NO_WEBGL) as tab:
        tab.press("Options")
        place = tab.button("Delete").bounding_box()
        x, y = place["x"] + place["width"] / 2, place["y"] + place["height"] / 2
        tab.page.clock.install()  # however busy the machine, the question's button waits
        tab.page.clock.pause_at("2100-01-01")
        if by == "mouse":
            tab.page.mouse.dblclick(x, y)
        else:
            tab.page.touchscreen.tap(x, y)
            tab.page.touchscreen.tap(x, y)
        tab.page.clock.resume()
        expect(tab.button("Delete")).to_be_enabled()
        assert room.path.exists()
        # What comes under the pointer when a sheet goes is not pressed either.
        tab.button("Cancel").dblclick()
        expect(tab.page.get_by_role("dialog")).to_have_count(0)


def test_a_download_is_what_include_says_whatever_another_device_does(browser, box, thing, tmp_path):
    def count(tab, include, meanwhile):
        tab.press("Download")
        tab.page.get_by_label("Include").select_option(label=include)
        thing.update(crop=meanwhile)
        with tab.page.expect_download() as download:
            tab.press(re.compile("^For a splat editor"))
        assert "/downloads/" in download.value.url  # the browser fetched it, not the page
        download.value.save_as(tmp_path / "got.ply")
        return len(api.load(tmp_path / "got.ply"))

    means = STILL_LIFE.gaussians.means
    with viewer(browser, box, thing, script=NO_WEBGL) as tab:
        expect(tab.button("Download")).to_be_enabled()
        assert count(tab, "The whole scene", meanwhile=BLOCK) == len(means)
        inside = ((means >= BLOCK["min"]) & (means <= BLOCK["max"])).all(axis=1)
        assert count(tab, "Inside the crop box", meanwhile=None) == inside.sum()


def test_a_shared_page_goes_through_the_share_sheet_and_draws_from_a_file(browser, box, thing, tmp_path):
    name = "</script><b>"
    thing.update(name=name, crop=BLOCK, scale=1.5)
    with viewer(browser, box, thing, script=SHARE_SHEET + NO_WEBGL) as tab:
        tab.press("Share")
        tab.press(re.compile("^A page"))
        tab.press("Send")
        shared = tab.page.wait_for_function("window.shared").json_value()
    assert shared["name"].endswith(".html") and shared["type"] == "text/html" and shared["tapped"]
    assert TOKEN not in shared["text"] and "127.0.0" not in shared["text"]
    page = tmp_path / "sent.html"
    page.write_text(shared["text"])
    with Tab(browser, page.as_uri(), offline=True, viewport={"width": 200, "height": 260}) as tab:
        lens, pose = tab.camera()
        expect(tab.page.get_by_role("heading")).to_have_text(name)
        expect(tab.button("Measure")).to_be_visible()
        picture = tab.picture()
        assert [url for url in tab.requests if not url.startswith(("blob:", "data:"))] == [page.as_uri()]
    means = STILL_LIFE.gaussians.means
    block = STILL_LIFE.gaussians[((means >= BLOCK["min"]) & (means <= BLOCK["max"])).all(axis=1)]
    expected = next(Viewpoints(lens, [pose]).renders(block)).colour
    assert expected.mean() > 0.1 and np.abs(picture / 255 - expected).mean() < 0.02

    with Tab(browser, page.as_uri(), java_script_enabled=False) as tab:
        expect(tab.page.get_by_role("img", name=name)).to_be_visible()
        tab.sees("open this in a web browser")


def test_a_website_works_in_a_frame_and_leads_each_phone_to_its_ar(browser, box, thing, tmp_path):
    thing.update(crop=BLOCK)
    with viewer(browser, box, thing, script=NO_WEBGL) as tab:
        tab.press("Share")
        with tab.page.expect_download() as download:
            tab.press(re.compile("^A website"))
        zipfile.ZipFile(download.value.path()).extractall(tmp_path / "block")
    frame = re.search("<iframe.*</iframe>", (tmp_path / "block/README.txt").read_text(), re.DOTALL)[0]
    frame = frame.replace("https://example.com/FOLDER", "block").replace("480", "200")
    (tmp_path / "index.html").write_text(f"<meta name=viewport content=width=device-width>{frame}")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        shop = f"http://127.0.0.1:{host.server_port}/"
        links = {CHROME_ON_IPHONE: r"^model\.usdz$", ANDROID: r"^intent:.*scene-viewer.*file=http.*block%2Fmodel\.glb"}
        for phone, link in links.items():
            with Tab(browser, shop, user_agent=phone) as tab:
                inside = tab.page.frame_locator("iframe")
                expect(inside.get_by_role("button", name="View in AR")).to_be_visible()
                expect(inside.locator("#poster")).to_be_hidden()
                expect(inside.locator("a")).to_have_attribute("href", re.compile(link))
        host.shutdown()


def test_the_subject_is_shown_before_it_is_taken_and_an_iphone_gets_it_as_a_mesh(browser, box, thing):
    with viewer(browser, box, thing, script=NO_WEBGL, user_agent=CHROME_ON_IPHONE) as tab:
        tab.press("Download")
        tab.page.get_by_label("Include").select_option(label="The subject alone")
        expect(tab.page.get_by_role("img", name="from three sides")).to_have_js_property("naturalWidth", 1080)
        tab.press("Close")
        tab.press("View in AR")
        with tab.page.expect_download() as download:
            tab.press("Place in your room")
        assert download.value.url.endswith(".usdz") and zipfile.is_zipfile(download.value.path())
    with viewer(browser, box, thing, script=SAFARI + NO_WEBGL) as tab:
        tab.press("View in AR")
        with tab.page.expect_download() as download:  # where Safari would open Quick Look
            tab.press("Place in your room")
        expect(tab.page.locator("a[rel=ar] > img:only-child")).to_be_attached()
        assert any(url.endswith("scene.usdz?mesh=1&crop=subject") for url in tab.requests)
        assert zipfile.ZipFile(download.value.path()).namelist()[0].endswith(".usdc")
