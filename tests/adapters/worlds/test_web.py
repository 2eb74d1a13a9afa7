"""What is sent to a server that runs elsewhere."""

import contextlib

import pytest

from envwire import InvalidRequest
from envwire_adapters.web import Service
from tests.adapters.worlds.support import scripted


@pytest.fixture
def server():
    with scripted(lambda *_: (200, "ok")) as server:
        yield server


async def post(url):
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((service := Service("the server", url)).close)
        return await service.post("/step", {"a": 1})


async def test_a_urls_path_and_credentials_are_kept(server):
    assert await post(server.url.replace("//", "//me:pass@") + "/game/") == "ok"
    [(path, body, headers)] = server.requests
    assert (path, body, headers["Authorization"]) == ("/game/step", {"a": 1}, "Basic bWU6cGFzcw==")


@pytest.mark.parametrize(("exempt", "is_proxied"), [("", True), ("127.0.0.1", False)])
async def test_the_usual_variables_name_a_proxy(server, monkeypatch, exempt, is_proxied):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", exempt)
    await post(server.url)
    assert server.requests[0][0] == (f"{server.url}/step" if is_proxied else "/step")


@pytest.mark.parametrize("headers", [{"Key": "walrus\nMore: 1"}, {"Key": 3}, "walrus", {"authorization": "walrus"}])
def test_wrong_headers_are_refused_without_being_quoted(headers):
    with pytest.raises(InvalidRequest, match="header") as raised:
        Service("the server", "http://me:pass@127.0.0.1", headers)
    assert "walrus" not in str(raised.value)
