import pytest

from tests.browser import chromium_tab, watched


@pytest.fixture(scope="module")
def tab():
    """For a module only: while Playwright runs, its event loop keeps asyncio's tests from starting."""
    with chromium_tab() as tab:
        yield tab


@pytest.fixture
def page(tab):
    with watched(tab) as page:
        yield page
