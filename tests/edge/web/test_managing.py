"""The library, uploads and Options in Chromium, over HTTPS with the box's own certificate."""

import re
import shutil

import cv2
import pytest
from playwright.sync_api import expect

from support.browser import NO_WEBGL, Tab, chromium, write_camera
from support.needs import ROOT
from support.phones import Phone, walk_pictures
from support.serving import Server
from support.walks import orbit_walk
from walksplat.edge.store.folder import ScanFolder

WAKE_LOCK_SPY = """
window.events = [];
WakeLock.prototype.request = async () => { events.push("lock"); return { release: () => events.push("release") }; };
const click = HTMLInputElement.prototype.click;
HTMLInputElement.prototype.click = function () { events.push("picker"); click.call(this); };
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    there_and_back = walk_pictures() + walk_pictures()[-2:0:-1]
    with chromium(write_camera(there_and_back, tmp_path_factory.mktemp("camera") / "walk.y4m")) as browser:
        yield browser


@pytest.fixture(scope="module")
def running_box(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("box"), host="127.0.0.2") as box:
        assert box.url.startswith("https:")
        yield box


@pytest.fixture
def box(running_box):
    yield running_box
    running_box.delete_all()


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "Mum's garden #2 🌸.mp4"
    orbit_walk(count=16, degrees=20).write_video(path)
    return path


def old_scan(box, name):
    folder = ScanFolder(shutil.copytree(ROOT / "tests/edge/store/format-1/done", box.data / name))
    folder.update(name=name, warnings=[])
    return folder


def pick(tab, files, button="Upload"):
    with tab.page.expect_file_chooser() as chooser:
        tab.press(button)
    chooser.value.set_files(files)


def test_an_upload_outlasts_stray_taps_then_takes_a_second_walk_and_gives_up_its_footage(browser, box, video):
    with Tab(browser, box.link, script=WAKE_LOCK_SPY + NO_WEBGL) as tab:
        held = []
        tab.page.route("**/api/uploads", lambda route: held.append(route))
        tab.page.evaluate("location.hash = 'elsewhere'")
        pick(tab, video)
        tab.sees(video.name)
        assert tab.page.evaluate("events") == ["lock", "picker"]
        tab.page.touchscreen.tap(160, 20)
        tab.sees("Stop the upload?")
        tab.press("Go on")
        tab.page.go_back()
        assert not tab.page.evaluate("dispatchEvent(new Event('beforeunload', { cancelable: true }))")
        held[0].continue_()
        expect(tab.page.get_by_role("heading", level=1)).to_have_text(video.stem)
        assert tab.page.evaluate("events.at(-1)") == "release"
        (scan,) = box.scans()
        box.wait_for_state(scan["id"], "done")

        tab.press("Improve")
        tab.press("Add footage")
        tab.press("Walk again")
        box.wait_for(scan["id"], lambda scan: (scan["progress"] or {}).get("frames", 0) > 30)
        tab.press("Finish")
        tab.sees("Adding to your scene")
        added = box.wait_for_state(scan["id"], "done")
        assert [clip["kind"] for clip in added["clips"]] == ["upload", "live"] and added["counts"]["posed"] > 16 + 20

        expect(tab.button("Improve")).to_be_enabled()
        tab.press("Options")
        tab.sees(re.compile(r"MB, footage \d"))
        tab.press("Drop footage")
        tab.press("Drop")
        expect(tab.page.get_by_role("dialog")).to_be_hidden()
        assert not list((box.data / scan["id"]).glob("footage/*"))


def test_what_cannot_be_used_is_refused_by_name_and_a_mixture_is_named(browser, box):
    def files(*names):
        return [{"name": name, "mimeType": "application/octet-stream", "buffer": b"x"} for name in names]

    with Tab(browser, box.link, script=NO_WEBGL) as tab:
        pick(tab, files("a.mp4", "b.jpg"))
        tab.sees("One photo is too few")
        pick(tab, files("a.jpg", "b.jpg", "notes.txt"), "Choose again")
        tab.sees("“notes.txt” is not a video")
        assert not any("uploads" in url for url in tab.requests)
        pick(tab, files("a.jpg", "b.HEIC", "c.MOV", "d.mp4"), "Choose again")
        tab.sees("2 videos and 2 photos")
        tab.sees("c.MOV cannot be decoded")
        expect(tab.button("Try again")).to_be_visible()
    assert box.scans() == []


def test_a_failed_scan_says_why_and_offers_a_new_try(browser, box):
    photo = cv2.imencode(".jpg", walk_pictures()[0])[1].tobytes()
    with Tab(browser, box.link, script=NO_WEBGL) as tab:
        pick(tab, [{"name": f"{name}.jpg", "mimeType": "image/jpeg", "buffer": photo} for name in "ab"])
        tab.sees("never moved sideways")
        expect(tab.button("New scan")).to_be_visible()
        with tab.page.expect_response("**/refine") as refining:
            tab.press("Try again")
        assert refining.value.status == 202
        tab.sees("This scan failed")
        box.delete_all()
        tab.page.reload()
        tab.sees("There is no such scan")


def test_a_long_library_is_searched_shows_whole_names_and_keeps_my_place(browser, box):
    for number in range(58):
        old_scan(box, f"Scan {number}")
    old_scan(box, "Müller's long wooden bench beside the pond").update(warnings=["The walk fell into 2 stretches."])
    with Tab(browser, box.link, script=NO_WEBGL) as tab:
        links = tab.page.get_by_role("link")
        expect(links).to_have_count(59)
        links.nth(40).scroll_into_view_if_needed()
        place = tab.page.evaluate("scrollY")
        links.nth(40).click()
        expect(tab.button("Options")).to_be_visible()
        tab.page.go_back()
        expect(links).to_have_count(59)
        assert tab.page.evaluate("scrollY") == place > 1000

        tab.page.get_by_label("Search").fill("POND muller\u2019s")
        expect(links).to_have_count(1)
        tab.sees("The walk fell into 2 stretches.")
        assert links.locator("strong").evaluate("name => name.scrollWidth <= name.clientWidth")
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 320


def test_improve_explains_itself_waits_in_line_keeps_download_and_can_be_cancelled(browser, box):
    scene = old_scan(box, "second").scene_path.read_bytes()
    old_scan(box, "first")
    with Phone(box) as busy, Tab(browser, f"{box.link}&scan=second", script=NO_WEBGL) as tab:
        assert busy.post().status == 201
        assert box.request("POST", "/api/scans/first/refine").status == 202
        tab.press("Improve")
        tab.sees("cannot fill in what was never filmed")
        tab.press("Start")
        tab.sees("Number 3 in line")
        assert tab.download("PLY").path().read_bytes().startswith(b"ply")
        tab.press("All scans")
        expect(tab.page.get_by_role("link", name="first")).to_contain_text("Next in line")
        tab.page.get_by_role("link", name="Number 3 in line").click()
        tab.press("Cancel")
        expect(tab.button("Improve")).to_be_enabled()
    assert (box.data / "second/scene.ply").read_bytes() == scene and box.scan("second")["problem"] is None


def test_a_double_tap_deletes_nothing_and_a_failed_rename_keeps_its_text(browser, box):
    folder = old_scan(box, "Vase")
    with Tab(browser, box.link, script=NO_WEBGL) as tab:
        tab.press("Options for Vase")
        tab.sees("free on the box")
        place = tab.button("Delete").bounding_box()
        for _ in range(2):
            tab.page.touchscreen.tap(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
        tab.sees("Delete “Vase”?")
        expect(tab.button("Delete")).to_be_enabled()
        assert folder.path.exists()
        tab.page.keyboard.press("Escape")

        tab.press("Options for Vase")
        tab.press("Rename")
        tab.page.get_by_label("Name", exact=True).fill("Blue vase")
        tab.context.set_offline(True)
        tab.press("Save")
        expect(tab.page.get_by_role("dialog")).to_contain_text("does not answer")
        expect(tab.page.get_by_label("Name", exact=True)).to_have_value("Blue vase")


def test_a_link_with_an_old_token_leaves_the_good_one(browser, box):
    with Tab(browser, box.link, script=NO_WEBGL) as tab:
        tab.sees("Turn a short walk")
        tab.page.goto(f"{box.url}/#token=an-old-one")
        tab.sees("That token is not this box's")
        tab.sees("Turn a short walk")
        tab.page.reload()
        tab.sees("Turn a short walk")
