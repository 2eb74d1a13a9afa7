"""An episode on an AgentGym server. None has snapshots, so a branch is a replay in another instance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from envwire import Action, InvalidRequest, LiveEnvironment, RewardType, Signal, SignalBundle, TimeStep
from envwire_adapters.agentgym.protocols import PROTOCOLS
from envwire_adapters.agentgym.server import Instance, Server
from envwire_adapters.replies import command_in

_LONGEST_REPLY = 20_000


class AgentGymEnvironment(LiveEnvironment):
    signals = ("reward",)
    global_random = False

    def __init__(self, name: str, /, *, url: str | None = None, max_steps: int = 50) -> None:
        if url is None:
            raise InvalidRequest(
                f"start the {name} server of https://github.com/WooooDyy/AgentGym, which is not on PyPI, "
                "and give its address as `url`, such as http://127.0.0.1:36001"
            )
        self._name, self._url, self._protocol = name, url, PROTOCOLS[name]
        self._instance: Instance | None = None
        self._steps, self._last_reward = 0, 0.0
        self.max_steps, self.num_tasks = max_steps, self._protocol.num_tasks
        self.deterministic = self._protocol.deterministic

    async def setup(self) -> None:
        self._server, self._connected_by = Server(self._name, self._protocol, self._url), self
        await self._server.connect()

    def example_actions(self) -> Sequence[str]:
        return self._protocol.examples

    async def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._instance = await self._server.take()
        match await self._server.reset(self._instance, task):
            case str(text) | [str(text), None]:
                pass
            case {"observation": str()} as reply:
                text = _describe(reply, "observation")
            case _:
                raise self._server.unexpected("reset")
        return TimeStep(f"{self._protocol.rules}\n\n{text}".strip())

    async def step(self, action: Action) -> TimeStep[None]:
        assert self._instance is not None
        protocol, (won_by, enough) = self._protocol, self._protocol.wins_at
        command = action.text[-_LONGEST_REPLY:] if protocol.takes_whole_reply else command_in(action.text)
        reply = await self._server.step(self._instance, command)
        self._steps += 1
        match reply:
            case {protocol.text_field: str(), "reward": int() | float() as reward, "done": bool(done)}:
                won = done and reply[won_by] >= enough
                gain = reward - self._last_reward if protocol.repeats_reward else float(reward)
                self._last_reward = float(reward)
                return TimeStep(
                    _describe(reply, protocol.text_field),
                    rewards=SignalBundle([Signal("reward", RewardType.STEP, gain)]),
                    terminated=done,
                    success=won if done or self._steps == self.max_steps else None,
                )
        raise self._server.unexpected("step")

    async def close(self) -> None:
        if self._instance is not None:
            await self._server.give_back(self._instance)
        elif self._connected_by is self:
            await self._server.disconnect()


def _describe(reply: dict[str, Any], text_field: str) -> str:
    """The fields that are for the policy. Others may hold ground truth."""
    actions = reply.get("available_actions")
    parts = reply.get("task_description"), reply[text_field], actions and f"Available actions: {', '.join(actions)}"
    return "\n".join(filter(None, parts))
