"""Headless Chromium for the tests of the pages."""

import contextlib
import shutil

import pytest

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE_MS = 90_000

MARKUP = (
    "</script><script>document.title = 'ran'</script><!-- <script> "
    "<img src=x onerror=\"document.title = 'ran'\"><b>bold</b> &amp; $data ${x} \\u003c"
)


@contextlib.contextmanager
def chromium_tab():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or pytest.skip("the pages' tests need `chromium` on the PATH")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        with driver.chromium.launch(executable_path=program, args=[*QUIET, "--disable-gpu"]) as browser:
            page = browser.new_page()
            page.set_default_timeout(PATIENCE_MS)
            yield page


@contextlib.contextmanager
def watched(page):
    """A blank page that must throw nothing, and try nothing that its Content-Security-Policy forbids."""
    faults = []

    def threw(error):
        faults.append(error)

    def logged(line):
        if "Content Security Policy" in line.text:
            faults.append(line.text)

    page.goto("about:blank")
    page.set_viewport_size({"width": 1280, "height": 720})
    page.on("pageerror", threw)
    page.on("console", logged)
    try:
        yield page
    finally:
        page.remove_listener("pageerror", threw)
        page.remove_listener("console", logged)
    assert faults == []


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
