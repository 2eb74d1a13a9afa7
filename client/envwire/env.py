"""An environment as its caller sees it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Protocol

from envwire import agents
from envwire.conversation import Action
from envwire.errors import EnvwireError, InvalidRequest
from envwire.signals import SignalBundle
from envwire.state import EnvironmentSpec, State, StepResult
from envwire.transport.requests import Checkpoint, Release, Request, Reset, Reveal, Score, Step

AnyAction = str | Action | agents.Action
ScoreArguments = tuple[int, AnyAction] | tuple[int, AnyAction, int]


class Runner(Protocol):
    def run(self, requests: Sequence[Request]) -> None:
        """Give each request its outcome."""

    def close(self) -> None: ...


class AsyncRunner(Protocol):
    def run(self, requests: Sequence[Request]) -> Awaitable[None]: ...


class Env:
    """From `Client.env` or `make`. It holds no episode: states do."""

    def __init__(self, runner: Runner, spec: EnvironmentSpec, *, private: bool = False) -> None:
        self.spec, self.runner, self._private = spec, runner, private

    def reset(self, task: int = 0, seed: int = 0) -> State:
        """Start a new episode. Equal arguments give an equal first observation."""
        state: State = self._call(Reset(self.spec, task, seed))
        return state

    def step(self, state: State, action: AnyAction) -> StepResult:
        """Take one action. `state` stays as it is: step it again to branch."""
        result: StepResult = self._call(Step(self.spec, state, action))
        return result

    def score(self, task: int, response: AnyAction, seed: int = 0) -> SignalBundle:
        """Reset and step in one round trip. Raises `InvalidRequest` if that does not end the episode."""
        rewards: SignalBundle = self._call(Score(self.spec, task, response, seed))
        return rewards

    def reset_many(self, pairs: Iterable[tuple[int, int]]) -> list[State | EnvwireError]:
        """`reset` for each (task, seed), in order, with an error in the place of each failure."""
        return self._call_many(Reset, pairs)

    def step_many(self, pairs: Iterable[tuple[State, AnyAction]]) -> list[StepResult | EnvwireError]:
        """`step` for each (state, action), in order, with an error in the place of each failure."""
        return self._call_many(Step, pairs)

    def score_many(self, pairs: Iterable[ScoreArguments]) -> list[SignalBundle | EnvwireError]:
        """`score` for each (task, response) or (task, response, seed), in order, with errors in place of failures."""
        return self._call_many(Score, pairs)

    def checkpoint(self, state: State) -> None:
        """A hint: keep this state cheap to branch from."""
        self._call(Checkpoint(self.spec, state))

    def release(self, state: State) -> None:
        """A hint: free what the server keeps for this state."""
        self._call(Release(self.spec, state))

    def reveal(self, state: State) -> Any:
        """The hidden value, where the operator allows it."""
        return self._call(Reveal(self.spec, state, trusted=self._private))

    def close(self) -> None:
        """Stop the private server of an env from `make`. A client's env has nothing to close."""
        if self._private:
            self.runner.close()

    def __enter__(self) -> Env:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Env({self.spec.name!r})"

    def _call(self, request: Request) -> Any:
        self.runner.run([request])
        return result_of(request)

    def _call_many(self, kind: Callable[..., Request], pairs: Iterable[Any]) -> list[Any]:
        requests, valid = _prepare(kind, self.spec, pairs)
        if valid:
            self.runner.run(valid)
        return [request.outcome for request in requests]


class AsyncEnv:
    """From `AsyncClient.env`: the methods of `Env`, awaited."""

    def __init__(self, runner: AsyncRunner, spec: EnvironmentSpec) -> None:
        self.spec, self._runner = spec, runner

    async def reset(self, task: int = 0, seed: int = 0) -> State:
        state: State = await self._call(Reset(self.spec, task, seed))
        return state

    async def step(self, state: State, action: AnyAction) -> StepResult:
        await self._runner.run((request := Step(self.spec, state, action),))
        result: StepResult = result_of(request)
        return result

    async def score(self, task: int, response: AnyAction, seed: int = 0) -> SignalBundle:
        rewards: SignalBundle = await self._call(Score(self.spec, task, response, seed))
        return rewards

    async def reset_many(self, pairs: Iterable[tuple[int, int]]) -> list[State | EnvwireError]:
        return await self._call_many(Reset, pairs)

    async def step_many(self, pairs: Iterable[tuple[State, AnyAction]]) -> list[StepResult | EnvwireError]:
        return await self._call_many(Step, pairs)

    async def score_many(self, pairs: Iterable[ScoreArguments]) -> list[SignalBundle | EnvwireError]:
        return await self._call_many(Score, pairs)

    async def checkpoint(self, state: State) -> None:
        await self._call(Checkpoint(self.spec, state))

    async def release(self, state: State) -> None:
        await self._call(Release(self.spec, state))

    async def reveal(self, state: State) -> Any:
        return await self._call(Reveal(self.spec, state, trusted=False))

    async def send(self, requests: Sequence[Request]) -> None:
        """Give each request its outcome. With this, a runner can wrap an env."""
        await self._runner.run(requests)

    def __repr__(self) -> str:
        return f"AsyncEnv({self.spec.name!r})"

    async def _call(self, request: Request) -> Any:
        await self.send([request])
        return result_of(request)

    async def _call_many(self, kind: Callable[..., Request], pairs: Iterable[Any]) -> list[Any]:
        requests, valid = _prepare(kind, self.spec, pairs)
        if valid:
            await self.send(valid)
        return [request.outcome for request in requests]


def result_of(request: Request) -> Any:
    if isinstance(request.outcome, EnvwireError):
        raise request.outcome
    return request.outcome


def _prepare(
    kind: Callable[..., Request], spec: EnvironmentSpec, pairs: Iterable[Any]
) -> tuple[list[Request], list[Request]]:
    """A request for each pair, and those among them that are fit to send."""
    requests, lengths = [], (2, 3) if kind is Score else (2,)
    for pair in pairs:
        try:
            if not isinstance(pair, tuple | list) or len(pair) not in lengths:
                raise InvalidRequest("each item must be a pair of arguments, such as (task, seed) or (state, action)")
            request = kind(spec, *pair)
        except EnvwireError as error:
            request = Request()
            request.outcome = error
        requests.append(request)
    return requests, [request for request in requests if request.outcome is None]
