"""Scanning with the app, in Chromium, against a real box."""

import base64
import csv
import json
import re
import time

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import NO_WEBGL, Tab, chromium, launch, write_camera
from support.serving import Server, wait_until
from support.walks import loop_walk, orbit_walk
from support.wifi import Wifi
from walksplat.export.formats import read_splats

# Lets a test reach what the page keeps to itself: its connections, and what it says on them.
SPY = """
window.peers = [];
window.said = [];
window.RTCPeerConnection = class extends RTCPeerConnection {
  constructor(options) { super(options); peers.push(this); }
};
const send = RTCDataChannel.prototype.send;
RTCDataChannel.prototype.send = function (text) { said.push(text); send.call(this, text); };
"""
# The next picture seems to take an hour. The preview must not rest for as long.
LOCKED_WHILE_DRAWING = """() => {
  const now = performance.now.bind(performance), { fenceSync } = WebGL2RenderingContext.prototype;
  window.pictures = 0;
  performance.now = () => now() + (pictures ? 3600e3 : 0);
  WebGL2RenderingContext.prototype.fenceSync = function (...given) { pictures++; return fenceSync.apply(this, given); };
}"""
TRACK = "peers.at(-1).getSenders()[0].track"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    pictures = [frame.image for frame in orbit_walk(count=60, degrees=45).frames()]
    there_and_back = pictures + pictures[-2:0:-1]
    with chromium(write_camera(there_and_back, tmp_path_factory.mktemp("camera") / "walk.y4m")) as browser:
        yield browser


@pytest.fixture(scope="module")
def running_box(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("box"), limits={"TAKEOVER_SECONDS": 3}) as box:
        yield box


@pytest.fixture
def box(running_box):
    yield running_box
    running_box.delete_all()


def start(tab, box):
    tab.press("Start scan")
    expect(tab.button("Finish")).to_be_enabled()
    (scan,) = box.scans()
    return scan["id"]


def wait_for_more_frames(box, scan_id):
    received = box.scan(scan_id)["progress"]["received"]
    box.wait_for(scan_id, lambda scan: scan["video"] and scan["progress"]["received"] > received + 5)


def test_a_walk_becomes_a_scene(browser, box, tmp_path):
    with Tab(browser, box.link) as tab:
        scan_id = start(tab, box)
        assert box.token not in tab.page.url
        tab.wait_for_splats()
        expect(tab.page.locator(".scene-leads")).to_be_visible()
        assert tab.picture().std() > 10
        expect(tab.page.locator(".coverage .well").first).to_be_attached()
        tab.sees(re.compile("That side|from one place only"))
        tab.press("Orbit")
        tab.page.evaluate(LOCKED_WHILE_DRAWING)
        tab.page.wait_for_function("pictures > 1")

        with Tab(browser, box.link) as watcher:
            watcher.page.get_by_role("link", name="Live").click()
            watcher.wait_for_splats()
        assert box.scan(scan_id)["state"] == "live"

        tab.press("Finish")
        expect(tab.button("Measure")).to_be_enabled()
        tab.download("SPZ").save_as(tmp_path / "scene.spz")
    scan = box.scan(scan_id)
    assert scan["state"] == "done"
    assert len(read_splats(tmp_path / "scene.spz")) == scan["counts"]["splats"] > 500


def test_one_scan_outlasts_a_dropped_connection_a_stopped_camera_and_a_reload(browser, box):
    with Tab(browser, box.link, script=SPY + NO_WEBGL) as tab:
        scan_id = start(tab, box)
        tab.sees(re.compile(r"\d.* splats"))
        sending = tab.page.evaluate("peers[0].getSenders()[0].getParameters()")
        assert (sending["codecs"][0]["mimeType"], sending["degradationPreference"]) == (
            "video/H264",
            "maintain-resolution",
        )
        assert tab.page.evaluate("peers[0].getConfiguration().iceServers") == []
        for count, mishap in enumerate(["peers.at(-1).close()", f"{TRACK}.stop()"], 2):
            tab.page.evaluate(mishap)
            tab.page.wait_for_function(f"peers.length >= {count} && peers.at(-1).connectionState == 'connected'")
            wait_for_more_frames(box, scan_id)
        before = tab.page.locator(".counter").inner_text()[:4]
        tab.page.reload()
        tab.page.wait_for_function("peers.at(-1)?.connectionState == 'connected'")
        wait_for_more_frames(box, scan_id)
        tab.page.wait_for_function("document.querySelector('.counter').textContent > '0:01'")
        assert tab.page.locator(".counter").inner_text()[:4] >= before
        assert [scan["id"] for scan in box.scans()] == [scan_id]

        tab.press("Discard")
        tab.page.get_by_role("dialog").get_by_role("button", name="Discard").click()
        tab.sees("Turn a short walk")
        assert box.scans() == []


def test_walking_on_through_a_network_cut_costs_nothing(browser, box, tmp_path):
    # The camera faces outward, so what it sees after the cut has nothing in common with what it saw before.
    pictures = [frame.image for frame in loop_walk(count=181, degrees=360).frames()][:-1]
    camera = write_camera(pictures, tmp_path / "loop.y4m")
    with launch(browser.browser_type, camera) as phone, Wifi(box) as wifi, Tab(phone, wifi.link, NO_WEBGL) as tab:
        scan_id = start(tab, box)
        box.wait_for(scan_id, lambda scan: scan["progress"].get("keyframes", 0) >= 3)
        wifi.up, began = False, time.monotonic()
        tab.sees("it holds what you film")
        time.sleep(max(0, began + 4 - time.monotonic()))
        wifi.up = True
        wait_for_more_frames(box, scan_id)
        tab.press("Finish")
        scan = box.wait_for_state(scan_id, "done")
    lines = [json.loads(line) for line in (box.data / scan_id / "footage/1/frames.jsonl").open()]
    held = {line["index"] for line in lines if line["codec"] == "mjpeg"}
    with (box.data / scan_id / "trajectory.csv").open() as file:
        posed = {int(row["frame"]) for row in csv.DictReader(file)}
    assert len(held & posed) >= 12 and max(posed) > max(held) and min(posed) < min(held)
    assert scan["counts"]["segments"] == 1


def test_the_page_says_when_nothing_gets_through(browser, box):
    with Wifi(box) as wifi, Tab(browser, wifi.link, script=NO_WEBGL) as tab:
        tab.sees("Turn a short walk")
        wifi.up = False
        tab.press("Start scan")
        tab.sees("No connection")
        wifi.up = True
        tab.press("Try again")
        expect(tab.button("Finish")).to_be_enabled()
        tab.context.set_offline(True)
        tab.press("Discard")
        tab.page.get_by_role("dialog").get_by_role("button", name="Discard").click()
        tab.sees("It has not been erased")
        tab.context.set_offline(False)
        tab.page.get_by_role("dialog").get_by_role("button", name="Discard").click()
        tab.sees("Turn a short walk")
        assert box.scans() == []


def test_a_second_device_is_asked_before_it_takes_over_and_the_first_is_told(browser, box):
    with Wifi(box) as wifi, Tab(browser, box.link, NO_WEBGL) as first, Tab(browser, wifi.link, NO_WEBGL) as second:
        scan_id = start(first, box)
        second.page.evaluate(f"location.hash = 'capture={scan_id}'")
        second.sees("Another device is filming this scan")
        second.press("Take over")
        first.sees("Another device has taken over")
        wait_for_more_frames(box, scan_id)

        wifi.up = False
        box.wait_for(scan_id, lambda scan: "video has stopped" in (scan["problem"] or ""))
        first.press("All scans")
        first.press("Start scan")
        first.sees("End the other scan?")
        assert box.scan(scan_id)["state"] == "live"
        first.press("End it and start")
        expect(first.button("Finish")).to_be_enabled()
        wifi.up = True
        second.sees(re.compile(r"The last \d+ s that you filmed did not reach it"))


def test_a_camera_that_another_app_takes_is_named_and_comes_back(browser, box):
    take = f"""
        navigator.mediaDevices.getUserMedia = async () => {{ throw new DOMException("In use", "NotReadableError"); }};
        {TRACK}.stop();
    """
    with Tab(browser, box.link, script=SPY + NO_WEBGL) as tab:
        scan_id = start(tab, box)
        wait_for_more_frames(box, scan_id)
        tab.page.evaluate(take)
        tab.sees("Another app is using the camera")
        tab.page.evaluate("delete navigator.mediaDevices.getUserMedia")
        wait_for_more_frames(box, scan_id)


def test_lost_track_stays_until_the_parts_join_and_finish_asks(browser, box):
    # The camera shows another place, and then the first again.
    elsewhere = f"""async (pictures) => {{
        const frames = await Promise.all(pictures.map(async (picture) =>
          createImageBitmap(new Blob([Uint8Array.from(atob(picture), (letter) => letter.charCodeAt(0))]))));
        const generator = new MediaStreamTrackGenerator("video"), writer = generator.writable.getWriter();
        const order = [...frames, ...frames.toReversed()];
        let step = 0;
        const next = () => new VideoFrame(order[step++ % order.length], {{ timestamp: performance.now() * 1000 }});
        setInterval(() => writer.write(next()), 70);
        window.camera = {TRACK};
        peers.at(-1).getSenders()[0].replaceTrack(generator);
    }}"""
    pictures = [frame.image[::-1] for frame in orbit_walk(count=20, degrees=25, seed=1).frames()]
    with Tab(browser, box.link, script=SPY + NO_WEBGL) as tab:
        scan_id = start(tab, box)
        box.wait_for(scan_id, lambda scan: scan["progress"].get("keyframes", 0) >= 6)
        tab.page.evaluate(elsewhere, [base64.b64encode(cv2.imencode(".png", each)[1]).decode() for each in pictures])
        box.wait_for(scan_id, lambda scan: scan["progress"]["segments"] > 1)
        tab.press("Finish")
        tab.sees("Finish with a part missing?")
        tab.press("Go on scanning")
        tab.sees("Lost track")
        expect(tab.page.get_by_alt_text("The last view")).to_have_js_property("naturalWidth", 160)
        tab.page.evaluate("peers.at(-1).getSenders()[0].replaceTrack(camera)")
        tab.sees("1 part not joined")
        tab.page.evaluate("camera.enabled = false")
        tab.sees("Too dark")


def test_a_scan_that_was_left_can_be_taken_up_again(browser, box):
    with Tab(browser, box.link, script=NO_WEBGL) as tab:
        scan_id = start(tab, box)
        tab.page.go_back()
        tab.page.get_by_role("link", name="Live").click()
        tab.press("Go on scanning")
        expect(tab.page.locator(".shutter")).to_be_enabled()
        wait_for_more_frames(box, scan_id)


def test_gravity_is_sent_in_the_axes_of_the_picture(browser, box):
    holds = [  # beta, gamma, the screen's angle, up
        (90, 0, 0, (0, -1, 0)),  # upright
        (0, 0, 0, (0, 0, -1)),  # looking at the floor
        (0, -90, 90, (0, -1, 0)),  # on its left side, and the page has turned with it
        (0, -90, 0, (1, 0, 0)),  # the same, with rotation locked
        (0, 90, 270, (0, -1, 0)),
    ]
    with Tab(browser, box.link, script=SPY + NO_WEBGL) as tab:
        start(tab, box)
        for beta, gamma, angle, up in holds:
            tab.page.evaluate(
                f"""Object.defineProperty(screen.orientation, "angle", {{ value: {angle}, configurable: true }});
                dispatchEvent(new DeviceOrientationEvent("deviceorientation", {{ beta: {beta}, gamma: {gamma} }}));
                said.length = 0"""
            )
            said = tab.page.wait_for_function("said.find((text) => text.includes('gravity'))").json_value()
            np.testing.assert_allclose(json.loads(said)["up"], up, atol=1e-6)


def test_the_screen_stays_on_for_as_long_as_the_scan_runs(browser, box):
    spy = """
        window.locks = [];
        const request = WakeLock.prototype.request;
        WakeLock.prototype.request = async function (type) {
          locks.push(await request.call(this, type));
          return locks.at(-1);
        };
    """
    with Tab(browser, box.link, script=spy + NO_WEBGL, permissions=["camera", "screen-wake-lock"]) as tab:
        start(tab, box)
        tab.page.wait_for_function("locks.length == 1 && !locks[0].released")
        # As when the page was hidden, and is back.
        tab.page.evaluate("locks[0].release(); document.dispatchEvent(new Event('visibilitychange'))")
        tab.page.wait_for_function("locks.length == 2 && !locks[1].released")
        tab.page.go_back()
        tab.page.wait_for_function("locks.every((lock) => lock.released)")


def test_a_denied_camera_says_what_to_do_and_starts_nothing(browser, box):
    with Tab(browser, box.link, permissions=[]) as tab:
        tab.press("Start scan")
        tab.sees("Allow the camera for this page")
        assert box.scans() == []


@pytest.mark.parametrize("pasted", [" {token} ", "{url}/#token={token}&more=1"])
def test_a_wrong_token_says_what_to_do(browser, box, pasted):
    with Tab(browser, f"{box.url}/#token=wröng€") as tab:
        tab.sees("Scan the QR code")
        tab.page.get_by_label("Token").fill(pasted.format(url=box.url, token=box.token))
        tab.press("Open")
        expect(tab.button("Start scan")).to_be_visible()
        assert box.token not in tab.page.url
        tab.page.reload()
        tab.sees("Turn a short walk")


def test_a_busy_box_says_so(browser, box):
    with Tab(browser, box.link, script=NO_WEBGL) as first, Tab(browser, box.link, script=NO_WEBGL) as second:
        start(first, box)
        second.press("Start scan")
        second.sees("The box is busy")
        second.sees("Try again when that one is done")
        assert len(box.scans()) == 1


def test_blocked_video_names_the_likely_cause(browser, box):
    def hide_the_box(route):
        answer = route.fetch()
        route.fulfill(response=answer, body=re.sub(r"a=(end-of-)?candidate.*\n", "", answer.text()))

    with Tab(browser, box.link, script=NO_WEBGL) as tab:
        tab.page.route("**/whip*", hide_the_box)
        start(tab, box)
        tab.sees("firewall may block UDP")
        wait_until(lambda: "firewall" in box.log)
        tab.page.unroute_all(behavior="ignoreErrors")


def test_an_absent_box_says_what_to_do(browser, box):
    with Tab(browser, box.link) as tab:
        tab.sees("Turn a short walk")
        tab.context.set_offline(True)
        tab.sees("The box does not answer")
        tab.context.set_offline(False)
        expect(tab.page.get_by_text("The box does not answer")).to_be_hidden()


def test_the_main_lens_films_until_another_is_chosen(browser, box):
    # Chromium's three fake cameras, named as a German iPhone's, of which only one can be open at a time.
    iphone = """
        const names = ["Rückseitige Triple-Kamera", "Rückkamera", "Ultraweitwinkel"], { mediaDevices } = navigator;
        const [list, open] = [mediaDevices.enumerateDevices, mediaDevices.getUserMedia];
        window.tracks = [];
        window.filming = () => tracks.filter((track) => track.readyState == "live").map((t) => names[t.label.at(-1)]);
        mediaDevices.enumerateDevices = async () => (await list.call(mediaDevices)).map(
          ({ kind, deviceId, label }) => ({ kind, deviceId, label: names[label.at(-1)],
            getCapabilities: () => ({ facingMode: ["environment"] }) }));
        mediaDevices.getUserMedia = async (wishes) => {
          if (filming().length) throw new DOMException("In use", "NotReadableError");
          const stream = await open.call(mediaDevices, wishes);
          tracks.push(...stream.getTracks());
          return stream;
        };
    """
    with launch(browser.browser_type, cameras=3) as phone, Tab(phone, box.link, script=iphone + NO_WEBGL) as tab:
        tab.press("Lens")
        expect(tab.page.get_by_label("Rückkamera")).to_be_checked()
        assert tab.page.evaluate("filming()") == ["Rückkamera"]
        tab.page.get_by_label("Ultraweit").check()
        tab.press("Done")
        tab.page.wait_for_function("tracks.length == 4 && !filming().length")
        tab.page.reload()
        start(tab, box)
        assert tab.page.evaluate("filming()") == ["Ultraweitwinkel"]
