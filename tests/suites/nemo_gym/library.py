"""Plays through NeMo Gym's own agents, with a test as the model."""

import asyncio
import json
from types import SimpleNamespace
from unittest.mock import AsyncMock, MagicMock

import aiohttp
from fastapi import Response
from nemo_gym.server_utils import ServerClient
from pydantic_core import to_jsonable_python
from responses_api_agents.gymnasium_agent import app as gymnasium
from responses_api_agents.simple_agent import app as simple

from tests.oracle import Turn

SIMPLE = simple.SimpleAgent, simple.SimpleAgentConfig, simple.SimpleAgentRunRequest
GYMNASIUM = gymnasium.GymnasiumAgent, gymnasium.GymnasiumAgentConfig, gymnasium.GymnasiumAgentRunRequest


def player_of(kind, url, rows, max_steps):
    """Gives `directly` for the oracle. A turn's observation is its new messages."""
    agent_type, config_type, request_type = kind
    config = config_type(
        host="127.0.0.1",
        port=0,
        entrypoint="app.py",
        name="agent",
        resources_server={"type": "resources_servers", "name": "resources"},
        model_server={"type": "responses_api_models", "name": "model"},
        max_steps=max_steps,
    )
    client = MagicMock(spec=ServerClient, global_config_dict={})
    agent = agent_type(config=config, server_client=client)

    def directly(task, seed):
        requests, replies = asyncio.Queue(), asyncio.Queue()

        async def play():
            async def post(server_name, url_path, json, cookies):
                if server_name == "resources":
                    return await http.post(url + url_path, json=to_jsonable_python(json))
                if server_name == "agent":
                    return _answer(await agent.responses(SimpleNamespace(cookies={}), Response(), json))
                requests.put_nowait(to_jsonable_python(json.input))
                return _answer(await replies.get())

            client.post = post
            async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
                return await agent.run(SimpleNamespace(cookies={}), request_type.model_validate(rows[task]))

        with asyncio.Runner() as runner:
            running, seen, action = runner.get_loop().create_task(play()), 0, None
            running.add_done_callback(requests.put_nowait)
            while (items := runner.run(requests.get())) is not running:
                action = yield Turn([_read_item(item) for item in items[seen:]])
                replies.put_nowait(reply := _response_for(action))
                seen = len(items) + len(reply["output"])
        result = running.result()
        is_cut = result.truncated if kind is GYMNASIUM else bool(action.tool_calls)
        yield Turn(None, result.reward, not is_cut, is_cut)

    return directly


def _answer(value):
    return SimpleNamespace(ok=True, cookies={}, read=AsyncMock(return_value=json.dumps(to_jsonable_python(value))))


def _read_item(item):
    return ("tool", item["output"]) if item["type"] == "function_call_output" else (item["role"], item["content"])


def _response_for(action):
    text = {"type": "output_text", "text": action.text, "annotations": []}
    output = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)}
        for call in action.tool_calls
    ] or [{"type": "message", "id": "1", "role": "assistant", "content": [text]}]
    about = {"id": "1", "created_at": 0, "model": "m", "object": "response"}
    return about | {"output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
