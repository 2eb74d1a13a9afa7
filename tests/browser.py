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
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or pytest.skip("the pages' tests need `chromium` on the PATH")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        with driver.chromium.launch(executable_path=program, args=QUIET) as browser:
            yield browser


@contextlib.contextmanager
def tab(browser, **settings):
    """A page that must throw nothing, and try nothing that its Content-Security-Policy forbids."""
    with browser.new_context(**settings) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
        assert faults == []


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
