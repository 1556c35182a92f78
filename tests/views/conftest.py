"""Headless Chromium."""

import shutil

import pytest

QUIET_START = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_START)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test on any console message, error or request."""
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    faults, requests = [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert faults == []
    assert len([url for url in requests if not url.startswith("data:")]) == 1
