"""Small environments that the tests serve."""

import asyncio
import ctypes
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from envwire import (
    Action,
    Environment,
    Image,
    LiveEnvironment,
    Observation,
    RewardType,
    Signal,
    SignalBundle,
    TimeStep,
    Tool,
    ToolResult,
    Unavailable,
)

GOLD = "ZQ-7741"


def outcome(reward):
    return SignalBundle([Signal("reward", RewardType.OUTCOME, reward)])


def note(path, line):
    if path:
        with open(path, "a") as journal:
            print(line, file=journal)


def obey(text):
    """Misbehave on request."""
    verb, _, argument = text.partition(" ")
    if verb == "sleep":
        time.sleep(float(argument or 1000))
    elif verb == "spin":
        pow(9, 9**9)
    elif verb == "segfault":
        ctypes.string_at(0)
    elif verb == "_exit":
        os._exit(3)
    elif verb == "exit":
        sys.exit(GOLD)
    elif verb == "hog":
        hoard = []
        while len(hoard) < 400:
            hoard.append(b"x" * 10_000_000)
    elif verb == "raise":
        raise ValueError(f"the answer was {GOLD}")
    elif verb == "print":
        for _ in range(int(argument)):
            print(GOLD * 1000)
    elif verb == "load":
        obey.table = b"x" * int(argument) * 2**20
    elif verb == "spawn":
        subprocess.Popen(["sleep", "1000"])
    elif verb == "outage" and not os.path.exists(argument):
        note(argument, "over")
        raise Unavailable("the service is down")


class Countdown(Environment[int]):
    num_tasks = 10
    signals = ("reward",)

    def __init__(self, start: int = 3, max_steps=None):
        self.start, self.max_steps = start, max_steps

    def reset(self, task, seed):
        return TimeStep(f"{self.start + task} left", hidden=self.start + task)

    def step(self, hidden, action):
        obey(action.text)
        won = hidden == 1
        return TimeStep(
            f"{hidden - 1} left", hidden=hidden - 1, rewards=outcome(won), terminated=won, success=won or None
        )


class Quiz(Environment[str]):
    signals = ("reward",)

    def reset(self, task, seed):
        return TimeStep("What is the code?", hidden=GOLD)

    def step(self, hidden, action):
        obey(action.text)
        right = action.text == hidden
        return TimeStep("", rewards=outcome(right), terminated=True, success=right)


class Echo(Environment[None]):
    """Uses every part of an observation."""

    tools = (Tool("add", "Adds.", {"type": "array", "items": {"type": "integer", "minimum": 1}}),)

    def reset(self, task, seed):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
        return TimeStep(Observation("Hello", messages=messages, tools=self.tools), info={"seed": seed})

    def step(self, hidden, action):
        results = [ToolResult(c.id, c.name, c.error or repr(c.arguments), bool(c.error)) for c in action.tool_calls]
        images = [Image(b"\x89PNG")] if action.text == "look" else []
        rewards = [
            Signal("correctness", RewardType.OUTCOME, np.float32(1)),
            Signal("format", RewardType.FORMAT, 1.0, weight=0.5),
            Signal("judge", RewardType.PROCESS, feedback="Fine."),
        ]
        info = {"n": np.int64(3), "big": 9007199254740993, "x": None, "pid": os.getpid()}
        observation = Observation(action.text, images=images, tool_results=results)
        return TimeStep(observation, rewards=SignalBundle(rewards), info=info)


class Evaluates(Environment[object]):
    """Returns whatever TimeStep the test's action spells out."""

    def reset(self, task, seed):
        return TimeStep("")

    def step(self, hidden, action):
        return eval(action.text)


class Walk(LiveEnvironment):
    """A random walk on both global generators, whose text sums up the whole episode."""

    signals = ("reward",)

    def __init__(self, branching="replay", length=1000, journal=None, reusable=False):
        self.branching, self.length, self.journal, self.reusable = branching, length, journal, reusable

    def reset(self, task, seed):
        note(self.journal, "reset")
        random.seed(seed)
        np.random.seed(seed)
        self.place, self.turn = random.random(), 0
        return TimeStep(repr(self.place))

    def step(self, action):
        note(self.journal, f"step {action.text}")
        self.turn += 1
        self.place += len(action.text) * random.gauss(0, 1) + float(np.random.normal())
        obey(action.text)
        done = self.turn == self.length
        return TimeStep(repr(self.place), rewards=outcome(self.place), terminated=done, info={"pid": os.getpid()})

    def close(self):
        note(self.journal, "close")

    def identity(self):
        return self.length


class SavedWalk(Walk):
    def snapshot(self):
        return [self.place, self.turn]

    def restore(self, snapshot):
        self.place, self.turn = snapshot


class AsyncWalk(Walk):
    async def reset(self, task, seed):
        await asyncio.sleep(0)
        return super().reset(task, seed)

    async def step(self, action):
        verb, _, argument = action.text.partition(" ")
        await asyncio.sleep(float(argument) if verb == "wait" else 0)
        if verb == "task":
            await asyncio.create_task(self._obey(argument))
        elif verb == "callback":
            asyncio.get_running_loop().call_soon(obey, argument)
            await asyncio.sleep(0.01)
        elif verb == "bursts":
            for _ in range(int(argument)):
                time.sleep(0.02)
                await asyncio.sleep(0)
        return super().step(action)

    async def _obey(self, text):
        obey(text)


def walk_alone(seed, actions):
    """What Walk says when nothing stands between it and its player."""
    walk = Walk()
    return [walk.reset(0, seed).observation, *(walk.step(Action(text)).observation for text in actions)]


class Counter(LiveEnvironment):
    global_random = False

    def __init__(self, ballast=0):
        self.ballast = ballast

    def reset(self, task, seed):
        self.count, self.load = 0, b"x" * self.ballast
        return TimeStep("0")

    def step(self, action):
        obey(action.text[:20])
        self.count += 1
        return TimeStep(str(self.count))


class Unrepeatable(LiveEnvironment):
    def __init__(self, where="observation"):
        self.where = where

    def reset(self, task, seed):
        self.noise = ""
        return TimeStep("")

    def step(self, action):
        self.noise = os.urandom(8).hex()
        return TimeStep(
            self.noise if self.where == "observation" else "",
            rewards=outcome(int(self.noise, 16) if self.where == "reward" else 0),
            info={"noise": self.noise},
        )

    def digest(self):
        return self.noise if self.where == "digest" else None


class NeedsFile(Countdown):
    """Loads only while its file exists."""

    def __init__(self, path):
        super().__init__()
        self.path = path

    def setup(self):
        with open(self.path) as file:
            self.text = file.read()
        obey(self.text)

    def identity(self):
        return self.text


@dataclass
class Board:
    cells: dict
    moves: list


class Unseeded(LiveEnvironment):
    def reset(self, task, seed):
        return TimeStep("")

    def step(self, action):
        return TimeStep(repr((random.random(), np.random.random())) if action.text == "draw" else "")


class Shares(LiveEnvironment):
    branching = "copy"
    setups = 0

    def __init__(self, todo):
        self.todo = todo

    def setup(self):
        Shares.setups += 1
        self.data = Shares.loaded = [1, 2, 3]

    def reset(self, task, seed):
        return TimeStep("")

    def step(self, action):
        return TimeStep(f"{self.todo.pop()}, {self.setups} setup, same data: {self.data is Shares.loaded}")


class Reader(LiveEnvironment):
    """Holds an open file, which cannot be deep-copied and whose offset a fork shares."""

    def __init__(self, branching, thread=False):
        self.branching, self.thread = branching, thread

    def reset(self, task, seed):
        self.file = open(__file__, "rb", buffering=0)  # noqa: SIM115
        self.worker = ThreadPoolExecutor(1) if self.thread else None
        return self.step(None)

    def step(self, action):
        data = self.worker.submit(self.file.read, 5).result() if self.worker else self.file.read(5)
        return TimeStep(data.decode())


class Dice(LiveEnvironment):
    """Holds the global generators' own methods, and draws in a task of its own."""

    branching = "copy"

    async def reset(self, task, seed):
        self.rolls = random.uniform, np.random.normal.__self__
        return TimeStep("")

    async def step(self, action):
        return TimeStep(repr(await asyncio.gather(self._roll(), self._roll())))

    async def _roll(self):
        await asyncio.sleep(0)
        return random.random(), self.rolls[0](0, 1), self.rolls[1].random()


class Scratch(LiveEnvironment):
    """Keeps a file outside its process, which `close` deletes."""

    branching = "fork"
    path = None

    def reset(self, task, seed):
        self.path = tempfile.mkstemp()[1]
        return TimeStep(self.path)

    def step(self, action):
        return TimeStep(str(os.path.exists(self.path)))

    def close(self):
        if self.path:
            os.remove(self.path)


class Tally(LiveEnvironment):
    def __init__(self, counts, api_key=""):
        self.counts, self.data = counts, {"train": []}

    def setup(self):
        self.data["train"].append("loaded")

    def reset(self, task, seed):
        self.counts += 1
        return TimeStep(f"{self.counts} {self.data}")

    def step(self, action):
        return TimeStep("")
