"""Headless Chromium and Firefox, each started once, with their own use of the network off."""

import os
import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

DESKTOP, PHONE = (1280, 720), (375, 667)
DRIVERS = {"chromium": "chromedriver", "firefox": "geckodriver"}
CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
FIREFOX_SETTINGS = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "dom.push.connection.enabled": False,
}
RECORD_FAULTS = """() => {
  window.faults = [];
  addEventListener("error", (event) => faults.push(`${event.message} ${event.error?.stack}`));
  addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
  for (const level of ["warn", "error"]) console[level] = (...all) => faults.push(all.join(" "));
}"""


def start(name):
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which(name), shutil.which(DRIVERS[name])
    if not (program and driver):
        pytest.skip(f"{name} or {DRIVERS[name]} is not on the PATH")
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")  # for Selenium Manager
    if name == "chromium":
        kind, service = webdriver.Chrome, webdriver.ChromeService(driver)
        options = webdriver.ChromeOptions()
        options.arguments.extend(CHROMIUM_FLAGS)
    else:
        kind, service = webdriver.Firefox, webdriver.FirefoxService(driver)
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        options.preferences.update(FIREFOX_SETTINGS)
    options.binary_location, options.enable_bidi = program, True
    started = kind(options=options, service=service)
    started.script.add_preload_script(RECORD_FAULTS)
    started.set_script_timeout(100)  # seconds, for a busy machine
    return started


@pytest.fixture(scope="session")
def browsers():
    with ExitStack() as running:
        yield cache(lambda name: running.enter_context(start(name)))


@pytest.fixture(params=DRIVERS)
def browser(request, browsers):
    """A Selenium WebDriver."""
    return browsers(request.param)


def open_in(browser, address, window=DESKTOP):
    browser.get("about:blank")  # so that an address that differs only after `#` loads anew
    viewport = dict(zip(("width", "height"), window, strict=True))
    browser.browsing_context.set_viewport(browser.current_window_handle, viewport)
    browser.get(address.as_uri() if isinstance(address, Path) else address)


@pytest.fixture
def visit(browser):
    """Opens a file or URL, and fails the test on any script error, warning or blocked request."""

    def check():
        assert browser.execute_script("return window.faults?.splice(0) ?? []") == []

    def open_page(address, window=DESKTOP):
        check()
        open_in(browser, address, window)
        return browser

    yield open_page
    check()
