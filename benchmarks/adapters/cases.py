"""A workload for each adapter, and the least code that plays it in its library, which runs in its suite's Python."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from envwire import Action, ToolCall

Steps = AsyncIterator[object]
"""One episode. Each item takes a step."""

_ENDLESS = 10**6
_QUESTION = [{"role": "user", "content": "What is 8 x 9?"}]
_SUM = {"expr": "8 * 9"}
_READ_COUNTER = {"type": "function", "name": "get_counter_value", "parameters": {"type": "object"}}

FILES: dict[str, dict[str, object]] = {
    "skyrl.jsonl": {"prompt": _QUESTION, "reward_spec": {"ground_truth": "72"}},
    "aviary/test.jsonl": {"question": "What is 8 x 9?", "answer": "#### 72"},
    "counter.jsonl": {"responses_create_params": {"input": _QUESTION, "tools": [_READ_COUNTER]}, "initial_count": 3},
}
"""Each is one row, in the `{folder}` that an option may name."""


@dataclass(frozen=True)
class Case:
    about: str
    id: str
    action: str | Action
    in_library: Callable[[Case, int], Steps]
    options: dict[str, Any] = field(default_factory=dict)
    rounds: int = 40
    is_one_turn: bool = False
    """Then each step is a whole episode, with its reset."""
    outside_server: str = ""
    """A module that serves at the `{address}` that an option may name."""

    @property
    def name(self) -> str:
        return self.id.partition("/")[2]

    def tasks(self, seed: int, num_tasks: int) -> Iterator[int]:
        count = self.rounds + 1
        return (task % num_tasks for task in range(seed * count, (seed + 1) * count))


@functools.cache
def _shared(factory: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return factory(*arguments, **options)


async def _gymnasium(case: Case, seed: int) -> Steps:
    importlib.import_module(case.id.partition("/")[0])  # MiniGrid registers its ids.
    import gymnasium

    env = gymnasium.make(case.name, **case.options)
    env.reset(seed=seed)
    while True:
        yield env.step(0)


async def _reasoning_gym(case: Case, seed: int) -> Steps:
    import reasoning_gym
    from reasoning_gym.utils import extract_answer

    dataset = _shared(reasoning_gym.create_dataset, case.name, **case.options)
    for task in case.tasks(seed, len(dataset)):
        yield dataset.score_answer(extract_answer(case.action), dataset[task])


async def _gem(case: Case, seed: int) -> Steps:
    import gem

    env = gem.make(case.name, **case.options)
    env.reset(seed)
    while True:
        yield env.step(case.action)


async def _textarena(case: Case, seed: int) -> Steps:
    import textarena

    env = textarena.make(case.name, **case.options)
    env.reset(num_players=1, seed=seed)
    while True:
        yield env.step(case.action), env.get_observation()


async def _skyrl_gym(case: Case, seed: int) -> Steps:
    import skyrl_gym

    env = skyrl_gym.make(case.name, extras=FILES["skyrl.jsonl"] | {"max_turns": _ENDLESS})
    env.init(_QUESTION)
    while True:
        yield env.step(case.action)


async def _verifiers(case: Case, seed: int) -> Steps:
    """Only a trace and its score: the library's own loop starts a process for each episode."""
    import verifiers.v1 as vf

    module = importlib.import_module(case.name)
    tasks, agent = list(module.Reversal(module.Config())), vf.AgentInfo(config=vf.AgentConfig())
    for task in (tasks[number] for number in case.tasks(seed, len(tasks))):
        asked = vf.MessageNode(message=vf.UserMessage(content=task.data.prompt))
        said = vf.MessageNode(message=vf.AssistantMessage(content=case.action), parent=0, sampled=True)
        yield await task.score(
            vf.Trace(task=vf.TraceTask(type="Task", data=task.data), agent=agent, nodes=[asked, said])
        )


async def _verifiers_legacy(case: Case, seed: int) -> Steps:
    import verifiers as vf
    from verifiers.types import Response, ResponseMessage

    class Model:
        async def get_response(self, **_: object) -> object:
            message = ResponseMessage(content=case.action, finish_reason="stop", is_truncated=False)
            return Response(id="", created=0, model="", message=message)

    env, model = _shared(importlib.import_module(case.name).load_environment), vf.Client.register(Model)()
    rows = env.get_dataset()
    for task in case.tasks(seed, len(rows)):
        yield await env.rubric.score_rollout(await env.rollout(rows[task], model, "", {}))


async def _openenv(case: Case, seed: int) -> Steps:
    env, move = pkgutil.resolve_name(case.name)(**case.options), pkgutil.resolve_name(case.name.replace("Walk", "Move"))
    env.reset(seed=seed)
    while True:
        yield env.step(move.model_validate_json(case.action))


async def _aviary(case: Case, seed: int) -> Steps:
    from aviary import core as aviary
    from aviary.envs.gsm8k.env import GSM8kDataset

    env = _shared(GSM8kDataset, **case.options).get_new_env_by_idx(0)
    await env.reset()
    while True:
        yield await env.step(aviary.ToolRequestMessage(tool_calls=[aviary.ToolCall.from_name("calculator", **_SUM)]))


async def _nemo_gym(case: Case, seed: int) -> Steps:
    """One request, with the HTTP client that its agents use."""
    http, url = _shared(pkgutil.resolve_name("aiohttp:ClientSession")), case.options["url"]
    cookies = (await http.post(f"{url}/seed_session", json=FILES["counter.jsonl"])).cookies
    while True:
        yield await (
            await http.post(f"{url}/get_counter_value", json={}, cookies=cookies, raise_for_status=True)
        ).read()


def _call(name: str, arguments: dict[str, Any]) -> Action:
    return Action(tool_calls=(ToolCall("1", name, arguments),))


CASES = {
    "gymnasium": Case("FrozenLake", "gymnasium/FrozenLake-v1", "left", _gymnasium, {"is_slippery": False}),
    "reasoning_gym": Case(
        "chain_sum, a whole episode",
        "reasoning_gym/chain_sum",
        "<answer>42</answer>",
        _reasoning_gym,
        {"size": _ENDLESS, "seed": 0},
        is_one_turn=True,
    ),
    "gem": Case("Minesweeper", "gem/game:Minesweeper-v0-easy", r"\boxed{flag 0 0}", _gem, {"max_turns": _ENDLESS}),
    "textarena": Case("Blackjack", "textarena/Blackjack-v0", "[stand]", _textarena, {"num_hands": _ENDLESS}),
    "minigrid": Case("DoorKey-8x8", "minigrid/MiniGrid-DoorKey-8x8-v0", "left", _gymnasium, rounds=20),
    "skyrl_gym": Case(
        "gsm8k_multi_turn",
        "skyrl_gym/gsm8k_multi_turn",
        "#### 0",
        _skyrl_gym,
        {"data": "{folder}/skyrl.jsonl", "max_turns": _ENDLESS},
    ),
    "verifiers": Case(
        "a task set, a whole episode",
        "verifiers/tests.suites.verifiers.reversal",
        "maerts",
        _verifiers,
        rounds=6,
        is_one_turn=True,
    ),
    "verifiers_legacy": Case(
        "a SingleTurnEnv, a whole episode",
        "verifiers/tests.suites.verifiers_legacy.environments",
        "<answer>maerts</answer>",
        _verifiers_legacy,
        rounds=6,
        is_one_turn=True,
    ),
    "openenv": Case(
        "a class",
        "openenv/tests.suites.openenv.environments:Walk",
        '{"direction":"left"}',
        _openenv,
        {"width": _ENDLESS},
    ),
    "aviary": Case(
        "gsm8k's calculator",
        "aviary/gsm8k",
        _call("calculator", _SUM),
        _aviary,
        {"split": "test", "hf_source": "{folder}/aviary"},
        rounds=8,
    ),
    "nemo_gym": Case(
        "a tool, over HTTP",
        "nemo_gym/counter",
        _call("get_counter_value", {}),
        _nemo_gym,
        {"url": "http://{address}/example_session_state_mgmt", "tasks": "{folder}/counter.jsonl"},
        rounds=6,
        outside_server="tests.suites.nemo_gym.servers",
    ),
}
