"""Rebuild the gallery's images: `python docs/build_gallery.py`.

The screenshot needs Playwright (in the `test` extra) and `chromium` on the PATH.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import cnndsl
from cnndsl import zoo

DOCS = Path(__file__).resolve().parent
EXAMPLES, IMAGES = DOCS.parent / "examples", DOCS / "images"


def draw_zoo() -> None:
    for name in zoo.names():
        model = cnndsl.load(zoo.PREFIX + name, backend="numpy")
        model.draw(IMAGES / f"{name}-graph.svg", depth=1 if model.network.subnetworks else None)
        model.draw(IMAGES / f"{name}-volumes.svg", style="volumes")
        if name == "resnet18":
            model.draw(IMAGES / "resnet18-graph-right.svg", direction="right")


def photograph_page(chromium: str) -> None:
    from playwright.sync_api import sync_playwright

    model = cnndsl.load(EXAMPLES / "fashion" / "fashion.cnn")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "page.html")
        model.explain(file, EXAMPLES / "fashion" / "samples" / "ankle_boot.png")
        offline = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        page.goto(file.as_uri())
        page.click('#feature-maps button[value="7"]')
        page.screenshot(path=IMAGES / "explain.png", full_page=True)


if __name__ == "__main__":
    draw_zoo()
    if not (browser_path := shutil.which("chromium")):
        sys.exit("the figures are rebuilt, but the screenshot needs `chromium` on the PATH")
    photograph_page(browser_path)
