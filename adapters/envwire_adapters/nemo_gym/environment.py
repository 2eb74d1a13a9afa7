"""An episode is a session, and does what NeMo Gym's `simple_agent` or `gymnasium_agent` would."""

from __future__ import annotations

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from envwire import (
    Action,
    EnvironmentFailed,
    EnvwireError,
    InvalidRequest,
    LiveEnvironment,
    RewardType,
    Signal,
    SignalBundle,
    TimeStep,
    Tool,
    ToolCall,
    Unavailable,
)
from envwire.conversation import Message
from envwire_adapters import chat
from envwire_adapters.lifeline import Lifeline
from envwire_adapters.nemo_gym import responses
from envwire_adapters.nemo_gym.responses import Item
from envwire_adapters.web import Reply, Service

_SERVER = "the resources server"
_ONLY_POST = 405
_GYMNASIUM_STEPS = 10  # As for NeMo Gym's own agent.


class ResourcesServer(LiveEnvironment):
    global_random = False

    def __init__(
        self,
        *,
        url: str,
        tasks: str | Path,
        headers: dict[str, str] | None = None,
        max_steps: int | None = None,
        tool_format: str = "auto",
        branching: Any = "replay",
        deterministic: bool = False,
        stateless: bool = False,
    ) -> None:
        if branching not in ("replay", "none"):
            raise InvalidRequest("a server's session cannot be copied, so `branching` is 'replay' or 'none'")
        self._url, self._headers, self._path, self._tool_format = url, headers, tasks, chat.checked_format(tool_format)
        self.max_steps, self.branching, self.deterministic = max_steps, branching, deterministic
        self._stateless = stateless
        self._cookies: dict[str, str] = {}
        self._output: list[Item] = []
        self._steps, self._wants_closing = 0, False

    async def setup(self) -> None:
        self._lines = _read_tasks(self._path)
        self._service, self._owner = Service(_SERVER, self._url, self._headers), self
        self._lifeline = Lifeline(self._url, ", or set stateless=true if it keeps nothing between requests")
        async with contextlib.AsyncExitStack() as if_refused:
            if_refused.push_async_callback(self.close)
            self._has_steps = (await self._service.send("GET", "/verify")).status != _ONLY_POST
            if self._has_steps and (await self._service.send("GET", "/step")).status != _ONLY_POST:
                raise InvalidRequest("that server has neither /verify nor /step; check the URL and the `headers`")
            if not self._stateless:
                await self._lifeline.watch()
            if_refused.pop_all()
        self.num_tasks = len(self._lines)
        if self._has_steps:
            self.max_steps, self.signals = self.max_steps or _GYMNASIUM_STEPS, ("reward",)

    def identity(self) -> object:
        return [hashlib.sha256(b"\n".join(self._lines)).hexdigest(), self._has_steps, self.max_steps, self._tool_format]

    async def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._server_is_gone = None if self._stateless else await self._lifeline.watch()
        self._row = json.loads(self._lines[task])
        request = self._row["responses_create_params"]
        functions = (tool for tool in request.get("tools") or () if tool["type"] == "function")
        self._offered = [Tool(one["name"], one.get("description") or "", one["parameters"] or {}) for one in functions]
        opened = (await self._post("/reset" if self._has_steps else "/seed_session", self._row)).json()
        messages = list(responses.read_input(request))
        if self._has_steps:
            self._wants_closing = opened["info"].get("supports_explicit_close") is True
            messages += responses.as_user(opened["observation"])
        return TimeStep(chat.observation(messages, self._offered))

    async def step(self, action: Action) -> TimeStep[None]:
        reply = chat.Reply(action, self._offered, self._tool_format)
        self._steps += 1
        return await (self._step_game if self._has_steps else self._step_to_verdict)(reply)

    async def close(self) -> None:
        if self._wants_closing:
            with contextlib.suppress(EnvwireError):
                await self._post("/close", {})
        if self._owner is self:
            self._lifeline.close()
            await self._service.close()

    async def _step_game(self, reply: chat.Reply) -> TimeStep[None]:
        result = await self._submit("/step", responses.write_reply(reply))
        done = result["terminated"] or result["truncated"]
        outputs = result["info"].get("tool_outputs", ())
        messages = [{"role": "tool", "tool_call_id": one["call_id"], "content": one["output"]} for one in outputs]
        # The model is never shown the last words, or `info`. Both may hold the answer.
        seen = "" if done else reply.observation([*messages, *responses.as_user(result["observation"])])
        rewards = SignalBundle([Signal("reward", RewardType.OUTCOME if done else RewardType.STEP, result["reward"])])
        return TimeStep(seen, rewards=rewards, terminated=result["terminated"], truncated=result["truncated"])

    async def _step_to_verdict(self, reply: chat.Reply) -> TimeStep[None]:
        answers = [await self._call(call) for call in reply.calls]
        self._output += responses.write_reply(reply)
        self._output += [
            {"type": "function_call_output", "call_id": answer["tool_call_id"], "output": answer["content"]}
            for answer in answers
        ]
        if answers and self._steps != self.max_steps:
            return TimeStep(reply.observation(answers))
        verdict = await self._submit("/verify", self._output)
        parts = verdict.get("reward_components") or {}
        signals = [Signal("reward", RewardType.OUTCOME, verdict["reward"])]
        signals += [Signal(name, RewardType.PROCESS, part, 0.0) for name, part in parts.items() if name != "reward"]
        rewards = SignalBundle(signals)
        return TimeStep(reply.observation(answers), rewards=rewards, terminated=not answers, truncated=bool(answers))

    async def _call(self, call: ToolCall) -> Message:
        if call.error is not None:
            problem = json.dumps({"error": f"Invalid tool call arguments: {call.error}"})
            return chat.tool_message(call, problem, is_error=True)
        if all(tool.name != call.name for tool in self._offered):  # Or the policy could call /verify.
            return chat.tool_message(call, '{"detail":"Not Found"}', is_error=True)
        reply = await self._post(f"/{quote(call.name)}", call.arguments)
        if reply.status >= 500:
            raise EnvironmentFailed(f"{reply.request} with HTTP status {reply.status}; see its log")
        return chat.tool_message(call, reply.body.decode(errors="replace"), is_error=reply.status >= 400)

    async def _submit(self, path: str, output: list[Item]) -> Any:
        result = (await self._post(path, self._row | {"response": responses.response_with(output)})).json()
        # Servers say so in any of these ways, and most give a reward of 0 all the same.
        is_masked = result.get("mask_sample") or (result.get("instance_config") or {}).get("mask_sample")
        if is_masked or result.get("_ng_failure_class") or result.get("reward") is None:
            raise EnvironmentFailed(f"{_SERVER} could not grade the episode, and masked it; see its log")
        return result

    async def _post(self, path: str, body: object) -> Reply:
        reply = await self._service.send("POST", path, body, cookies=self._cookies)
        if self._server_is_gone and self._server_is_gone():  # The SDK tries again, with a replay that is checked.
            raise Unavailable(f"{_SERVER} has stopped since this episode began")
        self._cookies |= reply.cookies
        return reply


def _read_tasks(path: str | Path) -> list[bytes]:
    try:
        lines = [line for line in Path(path).expanduser().read_bytes().splitlines() if line.strip()]
    except (OSError, TypeError) as error:
        raise InvalidRequest(f"the option 'tasks' must name a file of JSON lines: {error}") from None
    for number, line in enumerate(lines):
        try:
            json.loads(line)["responses_create_params"]["input"]
        except (ValueError, LookupError, TypeError):
            raise InvalidRequest(f"task {number} of {path} is not JSON with responses_create_params.input") from None
    if not lines:
        raise InvalidRequest(f"{path} holds no task")
    return lines
