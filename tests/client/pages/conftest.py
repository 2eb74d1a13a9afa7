import pytest

from tests.browser import chromium, tab


@pytest.fixture(scope="module")
def browser():
    """For a module only: while Playwright runs, its event loop keeps asyncio's tests from starting."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with tab(browser) as page:
        yield page
