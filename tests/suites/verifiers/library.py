"""Plays through the library's own `run_episode`, interception server and tool servers, with a test as the model.

Only the harness is ours: the library's would start a process for each turn.
"""

import asyncio
import contextlib
import json
import sys

import httpx
import verifiers.v1 as vf
from aiohttp import web
from verifiers.v1.harnesses.utils.mcp import call_mcp, connect_mcp

from tests.oracle import Turn

__all__ = ["InProcess"]


class InProcess(vf.Harness[vf.HarnessConfig]):
    APPENDS_SYSTEM_PROMPT = SUPPORTS_MCP = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False
    http = None

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data):
        system, prompt = self.resolve_prompt(data)
        messages = [{"role": "system", "content": system}] if system else []
        prompt = [vf.UserMessage(content=prompt)] if isinstance(prompt, str) else prompt
        messages += [message.model_dump(exclude_none=True) for message in prompt]
        async with contextlib.AsyncExitStack() as stack:
            addresses = {name: {"url": url} for name, url in mcp_urls.items()}
            tools, routes, servers = await connect_mcp({"mcpServers": addresses}, stack)
            while True:
                body = {"model": ctx.model, "messages": messages} | ({"tools": tools} if tools else {})
                headers = {"Authorization": f"Bearer {secret}"}
                response = await self.http.post(f"{endpoint}/chat/completions", json=body, headers=headers)
                messages.append(reply := response.raise_for_status().json()["choices"][0]["message"])
                if not reply.get("tool_calls"):
                    return vf.ProgramResult(exit_code=0, stdout="", stderr="")
                for call in reply["tool_calls"]:
                    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
                    content = await call_mcp(servers, routes, name, arguments)
                    messages.append({"role": "tool", "tool_call_id": call["id"], "name": name, "content": content})


@contextlib.contextmanager
def player_of(taskset, role="agent"):
    """Gives `directly` for the oracle. A turn's observation is its new messages and the tools."""
    sys.modules.update(in_process=sys.modules[__name__], under_test=taskset)
    agent = {"harness": {"id": "in_process"}, "runtime": {"type": "subprocess"}}
    env = vf.load_environment(vf.resolve_env_config({"taskset": {"id": "under_test"}, role: agent}))
    tasks, requests, replies = list(env.taskset.take(64)), asyncio.Queue(), asyncio.Queue()

    async def model(request):
        requests.put_nowait(await request.json())
        choice = {"index": 0, "message": await replies.get(), "finish_reason": "stop"}
        return web.json_response(
            {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}
        )

    async def serve(stack):
        app = web.Application()
        app.router.add_post("/chat/completions", model)
        await (runner := web.AppRunner(app)).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        InProcess.http = await stack.enter_async_context(httpx.AsyncClient(timeout=None))
        await stack.enter_async_context(env.serving())
        client = vf.EvalClientConfig(base_url=f"http://127.0.0.1:{runner.addresses[0][1]}", api_key_var="NO_KEY")
        return vf.ModelContext(model="m", client=client, sampling=vf.SamplingConfig())

    async def play(task):
        requests.put_nowait(await env.run_episode(tasks[task], context))

    def directly(task, seed):
        running, seen = loop.create_task(play(task)), 0
        while isinstance(event := loop.run_until_complete(requests.get()), dict):
            said = [(message["role"], message["content"]) for message in event["messages"][seen:]]
            tools = [tuple(tool["function"].values()) for tool in event.get("tools", ())]
            action = yield Turn((said, tools), {} if seen else 0.0)
            seen = len(event["messages"]) + 1
            replies.put_nowait(_message_for(action))
        assert running.done()
        assert event.ok, [event.errors, *(trace.errors for trace in event.traces)]
        [trace] = event.traces
        scores = {name: (reward.score, reward.weight) for name, reward in trace.rewards.items()}
        scores |= {name: (value, 0) for name, value in trace.metrics.items()}
        yield Turn(None, scores, not trace.is_truncated, trace.is_truncated)

    with asyncio.Runner() as runner:
        loop, stack = runner.get_loop(), contextlib.AsyncExitStack()
        try:
            context = runner.run(serve(stack))
            yield directly
        finally:
            runner.run(stack.aclose())


def _message_for(action):
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
        for call in action.tool_calls
    ]
    return {"role": "assistant", "content": action.text or None} | ({"tool_calls": calls} if calls else {})
