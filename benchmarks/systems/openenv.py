"""OpenEnv: one WebSocket for each session, kept across episodes, on uvloop and without compression or access log.

A plain `step`, as in its template, runs in a thread for each session. `step_async` runs on the event loop,
and is its fastest path.
"""

# mypy: disable-error-code="import-not-found, misc"
# (The peers are installed only in their own environment.)

import argparse
import base64
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from openenv.core.generic_client import GenericEnvClient

from benchmarks.systems import OpenSession
from benchmarks.workloads import AnyWorkload, Seen


class Session:
    def __init__(self, client: GenericEnvClient) -> None:
        self._client = client

    async def reset(self, seed: int) -> Seen:
        return _seen((await self._client.reset(seed=seed)).observation)

    async def step(self, action: str) -> tuple[Seen, float, bool]:
        result = await self._client.step({"text": action})
        return _seen(result.observation), result.reward, result.done


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[OpenSession]:
    async with AsyncExitStack() as clients:

        async def open_session() -> Session:
            return Session(await clients.enter_async_context(GenericEnvClient(base_url=f"http://{address}")))

        yield open_session


def _seen(observation: dict[str, str]) -> Seen:
    return observation.get("text") or base64.b64decode(observation["image"])


def serve(address: str, step_async: bool) -> None:
    import uvicorn
    from openenv.core.env_server import Action, Environment, Observation, State, create_app

    class TextAction(Action):
        text: str

    class TextObservation(Observation):
        text: str

    class ImageObservation(Observation):
        image: str

    def observe(seen: Seen, reward: float | None = None, done: bool = False) -> Observation:
        if isinstance(seen, str):
            return TextObservation(text=seen, reward=reward, done=done)
        return ImageObservation(image=base64.b64encode(seen).decode(), reward=reward, done=done)

    class Threaded(Environment):
        SUPPORTS_CONCURRENT_SESSIONS = True

        def __init__(self) -> None:
            super().__init__()
            self.workload = AnyWorkload()

        def reset(self, seed: int = 0, episode_id: str | None = None, **kwargs: Any) -> Observation:
            return observe(self.workload.reset(seed))

        def step(self, action: TextAction, timeout_s: float | None = None, **kwargs: Any) -> Observation:
            return observe(*self.workload.step(action.text))

        @property
        def state(self) -> State:
            return State()

    class OnTheLoop(Threaded):
        async def reset_async(self, seed: int = 0, episode_id: str | None = None, **kwargs: Any) -> Observation:
            return self.reset(seed)

        async def step_async(self, action: TextAction, timeout_s: float | None = None, **kwargs: Any) -> Observation:
            return self.step(action)

    host, _, port = address.partition(":")
    uvicorn.run(
        create_app(OnTheLoop if step_async else Threaded, TextAction, TextObservation, max_concurrent_envs=10_000),
        host=host,
        port=int(port),
        loop="uvloop",
        http="httptools",
        backlog=4096,
        access_log=False,
        log_level="warning",
        ws_per_message_deflate=False,
        timeout_keep_alive=60,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--listen", required=True)
    parser.add_argument("--step-async", action="store_true")
    arguments = parser.parse_args()
    serve(arguments.listen, arguments.step_async)
