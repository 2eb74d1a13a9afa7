import asyncio
import functools
import subprocess
import sys

import httpx2
import mcp
import psutil
import pytest

from envwire_adapters.mcp import transports
from tests.support import ROOT, eventually, is_gone, serve

SHOP = "python/tests.tool_environments:Shop"
QUESTION = "python/tests.tool_environments:Harsh"


def over_stdio(*arguments, **settings):
    server = mcp.StdioServerParameters(command=sys.executable, args=["-m", "envwire", "mcp", *arguments], cwd=ROOT)
    return mcp.Client(server, **settings)


async def tool_names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def test_the_official_client_plays_with_tools_and_nothing_is_left():
    before = set(psutil.Process().children(recursive=True))
    async with over_stdio(SHOP) as client:
        assert await tool_names(client) == ["reset", "calculator", "add", "photo", "broken", "pay", "act"]
        assert "call reset first" in (await client.call_tool("pay")).content[0].text
        assert (await client.call_tool("reset", {"task": "one"})).is_error
        assert (await client.call_tool("reset")).content[0].text == "Spend exactly 7."
        refused = await client.call_tool("add", {"item": "caviar"})
        assert (refused.is_error, refused.content[0].text) == (True, "Error: we have no caviar")
        with pytest.raises(mcp.MCPError, match="EnvironmentFailed") as raised:
            await client.call_tool("broken")
        assert "ZQ-7741" not in str(raised.value)
        await asyncio.gather(
            client.call_tool("add", {"item": "apple", "count": 2}), client.call_tool("add", {"item": "bread"})
        )
        end = (await client.call_tool("pay")).structured_content
        assert (end["reward"], end["terminated"], end["success"]) == (1, True, True)
        assert "has ended" in (await client.call_tool("pay")).content[0].text
        await client.call_tool("reset")
        assert (await client.call_tool("photo")).content[-1].mime_type == "image/png"
        started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) >= 3
    assert eventually(lambda: all(map(is_gone, started)))


async def test_an_older_client_plays_a_served_text_environment():
    with serve(QUESTION, workers=1) as server:
        async with over_stdio(QUESTION, "--address", server.address, mode="legacy") as client:
            assert await tool_names(client) == ["reset", "act"]
            assert "out of range" in (await client.call_tool("reset", {"task": 3})).content[0].text
            assert (await client.call_tool("reset", {"task": 2})).content[0].text == "system: Be brief.\n\nEcho ab."
            assert (await client.call_tool("act", {"action": 1})).is_error
            assert (await client.call_tool("answer", {"action": "abab"})).is_error
            end = await client.call_tool("act", {"action": "abab"})
            assert (end.content[0].text, end.structured_content["reward"]) == ("The episode ended in success.", 1.25)


async def test_clients_over_http_each_have_their_episode(monkeypatch):
    monkeypatch.setenv("ENVWIRE_TOKEN", token := "t" * 32)
    connect = functools.partial(transports.http, headers={"Authorization": f"Bearer {token}"})
    command = [sys.executable, "-m", "envwire", "mcp", SHOP, "--http", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            assert httpx2.post(url, headers={"Authorization": "Bearer wrong"}, timeout=120).status_code == 401
            async with mcp.Client(connect(url)()) as one, mcp.Client(connect(url)(), mode="legacy") as other:
                assert "episode_id" in (await one.list_tools()).tools[1].input_schema["required"]
                mine, theirs = [
                    {"episode_id": (await client.call_tool("reset")).structured_content["episode_id"]}
                    for client in (one, other)
                ]
                await one.call_tool("add", {"item": "apple", "count": 2} | mine)
                assert (await other.call_tool("add", {"item": "bread"} | theirs)).content[0].text == '["bread"]'
                assert (await other.call_tool("pay")).is_error
                await one.call_tool("add", {"item": "bread"} | mine)
                assert (await one.call_tool("pay", mine)).structured_content["success"]
            started = process.children(recursive=True)
        finally:
            process.terminate()
    assert started
    assert eventually(lambda: all(map(is_gone, started)))
