"""Environments on OpenEnv's base classes. Run as a module, it serves them all on the port that it is given."""

import random
import sys
from typing import Literal

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core.env_server import (
    Action,
    CallToolAction,
    CallToolObservation,
    Environment,
    MCPEnvironment,
    Observation,
    State,
    create_fastapi_app,
)


class Move(Action):
    direction: Literal["left", "right"]


class View(Observation):
    position: int
    correct_answer: str = "ZQ-7741"


class Walk(Environment[Move, View, State]):
    """A walk in the wind, which ends `width` paces from the middle."""

    SUPPORTS_CONCURRENT_SESSIONS = True
    state = State()

    def __init__(self, width=4):
        super().__init__()
        self.width = width

    def reset(self, seed=None, start=0):
        self.wind, self.position = random.Random(seed), start
        return View(position=self.position, metadata={"gold": "ZQ-7741"})

    def step(self, action):
        self.position += self.wind.randint(1, 2) * (1 if action.direction == "right" else -1)
        done = abs(self.position) >= self.width
        return View(position=self.position, done=done, reward=self.position > 0 if done else -0.125)


class GlobalWalk(Walk):
    """It takes no seed, and draws from the global generator."""

    def reset(self):
        view = super().reset()
        self.wind = random
        return view


class AsyncWalk(Walk):
    async def step_async(self, action):
        return self.step(action)


class Unseeded(Walk):
    def reset(self):
        return super().reset(start=-random.SystemRandom().getrandbits(60))

    def step(self, action):
        return View(position=self.position)


class Broken(Walk):
    def step(self, action):
        if action.direction == "left":
            raise KeyError("ZQ-7741")
        return View(position="ZQ-7741")


class Program(Action):
    code: str


class Interpreter(Environment):
    state = State()

    def reset(self):
        return View(position=0)

    def step(self, action: Program):
        return View(position=len(action.code))


class Jar(MCPEnvironment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    state = State()

    def __init__(self):
        super().__init__(server := FastMCP("jar"))
        self.coins = 0

        @server.tool
        async def add(coins: int) -> str:
            """Put coins in."""
            self.coins += coins
            return f"There are {self.coins}."

    def reset(self, seed=None):
        self.coins = seed % 3
        return Observation(metadata={"task": "Save five coins.", "solution": "ZQ-7741"})

    async def step_async(self, action):
        observation = await super().step_async(action)
        observation.done = self.coins >= 5
        observation.reward = float(self.coins == 5)
        return observation

    def _step_impl(self, action):
        raise NotImplementedError


if __name__ == "__main__":
    app = FastAPI()
    for kind in (Walk, Unseeded, Broken):
        app.mount(f"/{kind.__name__}", create_fastapi_app(kind, Move, View, max_concurrent_envs=1000))
    app.mount("/Single", create_fastapi_app(Walk, Move, View))
    app.mount("/Jar", create_fastapi_app(Jar, CallToolAction, CallToolObservation, max_concurrent_envs=1000))
    uvicorn.run(app, port=int(sys.argv[1]), log_level="critical")
