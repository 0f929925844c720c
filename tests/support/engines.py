"""Debian's Firefox and WebKitGTK, through WebDriver, on a display of their own. Both draw in software.

with display(home) as environment, ENGINES["firefox"](environment) as driver:
    Window(driver, server.link).press("Options")
"""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from support.browser import PATIENCE_MS, decode, needs_the_app
from support.cameras import READ_CAMERA, camera_of
from support.needs import lacking, program

SIZE = 500, 460  # of the window: Firefox's is no narrower


@contextmanager
def display(home):
    """The environment in which a browser finds it, and keeps its files in `home`."""
    needs_the_app()
    command = [program("Xvfb"), "-displayfd", "1", "-screen", "0", "800x600x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            number = server.stdout.readline().strip()
            yield {"PATH": os.environ["PATH"], "HOME": str(home), "DISPLAY": f":{number}", "LIBGL_ALWAYS_SOFTWARE": "1"}
        finally:
            server.terminate()


def firefox(environment):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.accept_insecure_certs = program("firefox-esr"), True
    options.set_preference("webgl.force-enabled", True)
    options.set_preference("network.dns.disabled", True)  # it reaches this machine by number, and nothing else
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", environment["HOME"])
    return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"), env=environment))


def webkit(environment):
    options = webdriver.WebKitGTKOptions()
    found = [str(path) for path in Path("/usr/lib").glob("*/webkit2gtk-*/MiniBrowser")]
    options.binary_location = found[0] if found else lacking("WebKitGTK's MiniBrowser")
    options.accept_insecure_certs = True
    options.add_argument("--automation")
    return webdriver.WebKitGTK(options, webdriver.WebKitGTKService(program("WebKitWebDriver"), env=environment))


ENGINES = {"firefox": firefox, "webkit": webkit}


class Window:
    """What `Tab` is for Chromium."""

    def __init__(self, driver, link):
        self.driver = driver
        driver.get("about:blank")
        driver.get(link)

    def wait(self, condition):
        patience = WebDriverWait(self.driver, PATIENCE_MS / 1000, 0.05, [StaleElementReferenceException])
        return patience.until(lambda _: condition())

    def find(self, path):
        """The last that can be used: a sheet comes after the screen."""

        def usable():
            return [one for one in self.driver.find_elements(By.XPATH, path) if one.is_displayed() and one.is_enabled()]

        return self.wait(usable)[-1]

    def press(self, name):
        self.wait(lambda: self.find(f"//button[starts-with(normalize-space(), '{name}')]").click() or True)

    def sees(self, text):
        self.find(f"//*[text()[contains(., '{text}')]]")

    def camera(self):
        self.find("//canvas[@aria-busy='false' and @data-splats > 0]")
        return camera_of(self.driver.execute_script(READ_CAMERA))

    def shows(self, is_right):
        """Waits until the scene's RGB picture is right. A screenshot can predate the hiding of the controls."""
        hide = (
            "for (const part of document.querySelectorAll('.screen > :not(.stage)')) part.style.opacity = arguments[0]"
        )
        self.driver.execute_script(hide, "0")
        self.wait(lambda: is_right(decode(self.driver.get_screenshot_as_png())))
        self.driver.execute_script(hide, "")

    def pointer(self, x=0, y=0):
        """Actions that begin so many pixels from the picture's middle."""
        return webdriver.ActionChains(self.driver, 50).move_to_element_with_offset(self.find("//canvas"), x, y)
