"""The app and a shared page in Firefox and WebKitGTK, over HTTPS, as far as they go without a camera."""

from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import Keys

from support import rooms
from support.engines import ENGINES, SIZE, Window, display
from support.serving import Server, wait_until
from walksplat.edge import api
from walksplat.export.viewpoints import Viewpoints

ROOM = rooms.room(spacing=0.25)


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("box"), host="127.0.0.2") as box:
        yield box


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, tmp_path_factory):
    home = tmp_path_factory.mktemp(request.param)
    with display(home) as environment, ENGINES[request.param](environment) as driver:
        driver.set_window_size(*SIZE)
        yield request.param, driver, home


def assert_draws_the_room(window):
    lens, pose = window.camera()
    expected = next(Viewpoints(lens, [pose]).renders(ROOM.gaussians)).colour
    assert expected.mean() > 0.2
    window.shows(lambda picture: np.abs(picture / 255 - expected).mean() < 0.03)


def test_a_scan_is_opened_walked_through_measured_cropped_and_downloaded(box, engine):
    name, driver, home = engine
    scan = ROOM.save(box.data / name)
    window = Window(driver, box.link)
    window.find(f"//a[contains(., '{name}')]").click()
    assert_draws_the_room(window)
    _, start = window.camera()

    window.pointer().click_and_hold().move_by_offset(-40, 30).release().perform()
    window.sees("Back to start")
    _, turned = window.camera()
    assert np.allclose(turned[:3, 3], start[:3, 3]) and turned[:3, 2] @ start[:3, 2] < 0.99
    window.pointer(0, 40).click().perform()
    window.wait(lambda: np.linalg.norm(window.camera()[1][:3, 3] - start[:3, 3]) > 0.3)
    window.press("From above")
    window.find("//*[@class='scale-bar']")

    window.press("Measure")
    for x in (-30, 30):
        window.pointer(x, -40).click().perform()
    window.find("//input").send_keys("2 m", Keys.ENTER)
    window.sees("· life-size")
    assert scan.record().scale > 0

    window.press("Crop")
    window.find("//*[@aria-label='Top']").send_keys(Keys.ARROW_DOWN)
    window.press("Save crop")
    wait_until(lambda: scan.record().crop)
    window.press("Download")
    window.press("For a splat viewer")
    window.sees(f"{name} cropped.spz")
    if name == "firefox":  # under WebDriver, WebKitGTK's browser saves nothing
        saved = Path(home, f"{name} cropped.spz")
        wait_until(lambda: saved.exists() and saved.stat().st_size)
        assert 100 < len(api.load(saved)) < len(ROOM.gaussians)


def test_a_page_draws_from_a_file(engine, tmp_path):
    api.export(ROOM.save(tmp_path / "room", "</script><b>").path, tmp_path / "room.html")
    window = Window(engine[1], (tmp_path / "room.html").as_uri())
    assert_draws_the_room(window)
    assert window.find("//h1").get_property("textContent") == "</script><b>"
