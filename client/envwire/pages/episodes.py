"""The playground's episodes: trees of states, kept within a budget of memory."""

from __future__ import annotations

import contextlib
import json
import secrets
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

from starlette.concurrency import run_in_threadpool

from envwire.conversation import Action, ToolCall
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.limits import MIB
from envwire.pages import turns
from envwire.pages.turns import View
from envwire.state import State

MOST_EPISODES = 100
MOST_STEPS = 2000
MOST_BYTES = 256 * MIB


@dataclass
class _Episode:
    env: Env
    heading: View
    states: list[State] = field(default_factory=list)
    nodes: list[View] = field(default_factory=list)
    size: int = 0

    def add(self, state: State, parent: int | None, calls: Sequence[ToolCall] = (), **turn: object) -> View:
        node = turn | {
            "id": len(self.nodes),
            "parent": parent,
            "step": state.metadata.step,
            "done": state.metadata.is_terminal,
            "messages": turns.observation_views(state.observation, calls),
            "info": turns.as_text(state.metadata.info),
        }
        tools = state.observation.tools
        if parent is None or tools != self.states[parent].observation.tools:
            node["tools"] = [vars(tool) for tool in tools]
        self.states.append(state)
        self.nodes.append(node)
        self.size += len(state.seal) + 2 * len(json.dumps(node))  # The state holds what the node shows.
        return node


class Episodes:
    """Past the budget, the episodes that were used longest ago are dropped."""

    def __init__(self) -> None:
        self._episodes = OrderedDict[str, _Episode]()

    async def start(self, env: Env, task: int, seed: int) -> View:
        state = await run_in_threadpool(env.reset, task, seed)
        id = secrets.token_hex(8)
        episode = _Episode(env, {"id": id, "environment": env.spec.name, "task": str(task), "seed": str(seed)})
        episode.add(state, None)
        self._episodes[id] = episode
        view = self.view(id)
        await self._trim()
        return view

    def view(self, id: str) -> View:
        episode = self._use(id)
        return episode.heading | {"nodes": episode.nodes}

    async def step(self, id: str, parent: int, action: Action) -> View:
        episode = self._use(id)
        if parent not in range(len(episode.states)):
            raise InvalidRequest(f"this episode has no state {parent}")
        if len(episode.states) > MOST_STEPS or episode.size > MOST_BYTES:
            raise InvalidRequest(f"a tree holds up to {MOST_STEPS:,} steps and {MOST_BYTES // MIB} MiB; start another")
        result = await run_in_threadpool(episode.env.step, episode.states[parent], action)
        node = episode.add(
            result.next_state,
            parent,
            action.tool_calls,
            action=turns.action_view(action),
            signals=turns.signal_views(result.rewards.signals),
            reward=result.rewards.total,
            truncated=result.truncated and not result.terminated,
            success=result.success,
        )
        await self._trim()
        return node

    def _use(self, id: str) -> _Episode:
        if id not in self._episodes:
            raise InvalidRequest("the playground no longer holds this episode; start another")
        self._episodes.move_to_end(id)
        return self._episodes[id]

    async def _trim(self) -> None:
        kept = self._episodes.values()
        while len(kept) > MOST_EPISODES or (len(kept) > 1 and sum(episode.size for episode in kept) > MOST_BYTES):
            _, dropped = self._episodes.popitem(last=False)
            with contextlib.suppress(EnvwireError):  # It is only a hint.
                await run_in_threadpool(dropped.env.release, dropped.states[-1])
