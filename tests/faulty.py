"""Environments with one deliberate fault each, and sound ones that only look suspicious."""

import mmap
import os
import random
import threading
import time
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from envwire import (
    Environment,
    InvalidRequest,
    LiveEnvironment,
    Observation,
    RewardType,
    Signal,
    SignalBundle,
    TimeStep,
    Tool,
    ToolResult,
)

WORDS = ("walrus", "pelican", "ocelot", "gecko", "marmot", "heron", "tapir", "lemur")


def outcome(reward, feedback=None, name="correct"):
    return SignalBundle([Signal(name, RewardType.OUTCOME, reward, feedback=feedback)])


class Riddle(Environment[str]):
    """Sound, without a reference(). `short` makes its answers single digits."""

    num_tasks = len(WORDS)
    signals = ("correct",)

    def __init__(self, short=False):
        self.short = short

    def gold(self, task):
        return str((task * 3 + 3) % 10) if self.short else WORDS[task]

    def reset(self, task, seed):
        return TimeStep(f"What is riddle {'abcdefgh'[task] * 2}?", hidden=self.gold(task))

    def step(self, hidden, action):
        right = self.is_right(action.text, hidden)
        return TimeStep("", rewards=outcome(float(right)), terminated=True, success=right)

    def is_right(self, text, gold):
        return text == gold


class Referenced(Riddle):
    """Sound. Only its reference() tells the answer."""

    def reset(self, task, seed):
        return TimeStep(super().reset(task, seed).observation, hidden=[task])

    def step(self, hidden, action):
        return super().step(f"<answer>{self.gold(hidden[0])}</answer>", action)

    def reference(self, task, seed):
        return [f"<answer>{self.gold(task)}</answer>"]


class Tally(LiveEnvironment):
    """Sound. What it says depends on every action so far, one step later."""

    def __init__(self, branching="replay"):
        self.branching = branching

    def reset(self, task, seed):
        self.seen, self.turn = [seed], 0
        return TimeStep("Go on.")

    def step(self, action):
        self.turn += 1
        self.seen.append(len(action.text))
        return TimeStep(f"{sum(self.seen[:-1])} {self.noise()}", terminated=self.turn == 8)

    def noise(self):
        return 0


class CountsResets(Tally):
    """Sound. It writes a dot for each reset."""

    def __init__(self, file):
        super().__init__("copy")
        self.file = file

    def reset(self, task, seed):
        with open(self.file, "a") as file:
            file.write(".")
        return super().reset(task, seed)


# Purity


class CountsOnSelf(Environment[None]):
    def reset(self, task, seed):
        self.turn = 0
        return TimeStep("Go on.")

    def step(self, hidden, action):
        self.turn += 1
        return TimeStep(str(self.turn))


class AnswerOnSelf(Riddle):
    def reset(self, task, seed):
        self.current = self.gold(task)
        return TimeStep("Guess.")

    def step(self, hidden, action):
        return super().step(self.current, action)


class DrawsItsSecret(Riddle):
    """Only a right answer shows that equal resets differ."""

    def reset(self, task, seed):
        return TimeStep("Guess.", hidden=f"{random.getrandbits(64):x}")


class PureWithGlobalRandom(Environment[None]):
    def reset(self, task, seed):
        random.seed(seed)
        return TimeStep("Go on.")

    def step(self, hidden, action):
        return TimeStep(str(random.random()))


class ReadsClock(Riddle):
    def reset(self, task, seed):
        return TimeStep(f"It is {int(time.time())}.", hidden="x")


class UnseededReset(Tally):
    def reset(self, task, seed):
        super().reset(task, seed)
        return TimeStep(str(random.Random().random()))


class Unpromised(UnseededReset):
    deterministic = False


# Replay


class KnowsItsProcess(Tally):
    def noise(self):
        return os.getpid()


class ShufflesInSetup(Riddle):
    def setup(self):
        self.salt = random.random()

    def reset(self, task, seed):
        return TimeStep(f"Riddle {self.salt}", hidden=self.gold(task))


class ProcessInDigest(Tally):
    def digest(self):
        return os.getpid()


class ProcessInIdentity(Riddle):
    def identity(self):
        return os.getpid()


# Interleaving


class SharesClassList(Tally):
    seen: ClassVar = []

    def reset(self, task, seed):
        self.seen[:], self.turn = [seed], 0
        return TimeStep("Go on.")


GENERATOR = random.Random()


class SharesModuleGenerator(Tally):
    def reset(self, task, seed):
        GENERATOR.seed(seed)
        return super().reset(task, seed)

    def noise(self):
        return GENERATOR.random()


class DeniesGlobalRandom(Tally):
    def __init__(self, global_random: bool | str = False):
        super().__init__()
        self.global_random = global_random

    def reset(self, task, seed):
        np.random.seed(seed)
        return super().reset(task, seed)

    def noise(self):
        return np.random.random()


class NotReusable(Tally):
    reusable = True
    games = 0

    def reset(self, task, seed):
        self.games += 1
        return super().reset(task, seed)

    def noise(self):
        return self.games


# Snapshots


class ForgetsTurn(Tally):
    """Only the episode's end, several steps after a restore, shows it."""

    def snapshot(self):
        return self.seen

    def restore(self, snapshot):
        self.seen = snapshot


class SnapshotRaises(Tally):
    def snapshot(self):
        raise KeyError("board")


class NoRestore(Tally):
    def snapshot(self):
        return self.seen


class ShallowCopy(Tally):
    def __deepcopy__(self, memo):
        twin = ShallowCopy(self.branching)
        vars(twin).update(vars(self))
        return twin


class HoldsLock(Tally):
    def reset(self, task, seed):
        self.lock = threading.Lock()
        return super().reset(task, seed)


class StartsThread(Tally):
    def reset(self, task, seed):
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        return super().reset(task, seed)


class SharesMemoryAcrossForks(Tally):
    def reset(self, task, seed):
        self.memory = mmap.mmap(-1, 1)
        return super().reset(task, seed)

    def noise(self):
        self.memory[0] += 1
        return self.memory[0]


# Results


class Pays(Riddle):
    """Gives a wrong answer this reward, under this name."""

    def __init__(self, reward=0.0, name="correct"):
        super().__init__()
        self.reward, self.name = reward, name

    def step(self, hidden, action):
        result = super().step(hidden, action)
        result.rewards = result.rewards if result.success else outcome(self.reward, name=self.name)
        return result


class Trips(Riddle):
    """Misbehaves on one kind of junk."""

    def __init__(self, on):
        super().__init__()
        self.on = on

    def step(self, hidden, action):
        text = action.text
        if self.on == "empty":
            text[0] if not action.tool_calls else None
        elif self.on == "nul" and "\0" in text:
            raise ValueError("embedded null byte")
        elif self.on == "surrogate":
            text.replace("\u00b2", "").encode("ascii")
        elif self.on == "long" and len(text) > 10_000:
            time.sleep(1000)
        elif self.on == "code" and text.startswith("__"):
            eval(text)
        elif self.on == "tool":
            [{"search": None}[call.name] for call in action.tool_calls]
        return super().step(hidden, action)


class AlwaysFails(Riddle):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def reset(self, task, seed):
        if self.how == "crash":
            os._exit(3)
        if self.how == "last task":
            WORDS[task + 1]
        return super().reset(task, seed)

    def step(self, hidden, action):
        if self.how == "hang":
            pow(9, 9**9)
        return super().step(hidden, action)


class AcceptsSubstring(Riddle):
    def is_right(self, text, gold):
        return text in gold


class WrongReference(Referenced):
    def reference(self, task, seed):
        return ["<answer>dodo</answer>"] if task == 7 else super().reference(task, seed)


class HalfForReference(Referenced):
    def step(self, hidden, action):
        return TimeStep("", rewards=outcome(super().step(hidden, action).rewards.total / 2), terminated=True)


class ReferenceRaises(Riddle):
    def reference(self, task, seed):
        raise KeyError(task)


# Ground truth


def leak(result, where, gold):
    if where == "info":
        result.info = {"debug": {"value": int(gold) if gold.isdigit() else gold}}
    elif where == "feedback":
        result.rewards = outcome(result.rewards.total, f"No, we wanted {gold}.")
    elif where == "observation":
        result.observation = f"Sorry: {gold.upper()}"
    elif where == "tool result":
        result.observation = Observation(tool_results=[ToolResult("1", "grade", gold)])
    elif where == "error" and not result.success:
        raise InvalidRequest(f"that is not {gold}")
    elif where == "exception" and not result.success:  # Its message never leaves a server.
        raise ValueError(gold)
    return result


class Leaks(Riddle):
    def __init__(self, where, short=False):
        super().__init__(short)
        self.where = where

    def step(self, hidden, action):
        return leak(super().step(hidden, action), self.where, hidden)


class LeaksReference(Referenced):
    def step(self, hidden, action):
        return leak(super().step(hidden, action), "feedback", self.gold(hidden[0]))


class LeaksUnrepeatably(DrawsItsSecret, Leaks):
    deterministic = False


class LeaksAtReset(Riddle):
    def reset(self, task, seed):
        return leak(super().reset(task, seed), "info", self.gold(task))


@dataclass
class Puzzle:
    word: str
    tries: int


class LeaksWhenLost(Environment[Puzzle]):
    """Nothing tells the checker how to win this."""

    def reset(self, task, seed):
        return TimeStep("Guess my animal.", hidden=Puzzle(WORDS[task], 6))

    def step(self, hidden, action):
        if action.text == f"is it a {hidden.word}?":
            return TimeStep("Yes.", terminated=True, success=True)
        if hidden.tries == 1:
            return TimeStep(f"You lose. The word was {hidden.word}.", terminated=True, success=False)
        return TimeStep("No.", hidden=Puzzle(hidden.word, hidden.tries - 1))


class LiveLeak(LiveEnvironment):
    def reset(self, task, seed):
        self.number = 10 + 7 * task
        return TimeStep("Guess my number.")

    def step(self, action):
        right = action.text == f"guess {self.number}"
        return TimeStep("", terminated=right, success=right or None, info={"n": self.number})

    def example_actions(self):
        return ["guess 50"]


class Choices(Riddle):
    """Sound unless it `tells`: the answer is in the question, which it repeats."""

    def __init__(self, tells=False):
        super().__init__()
        self.tells = tells

    def reset(self, task, seed):
        return TimeStep(f"Which is it: {WORDS[task]} or {WORDS[task - 1]}?", hidden=WORDS[task])

    def step(self, hidden, action):
        result, other = super().step(hidden, action), WORDS[WORDS.index(hidden) - 1]
        result.observation = f"Choose {hidden} or {other}."
        result.info = {"choices": [hidden, other], "gold": hidden if self.tells else None}
        return result


class CountsAndEchoes(Environment[dict]):
    """Sound. Its short answers meet its counters, it quotes the action, and it shows some of `hidden`."""

    num_tasks = 4

    def __init__(self, constant=False):
        self.constant = constant

    def reset(self, task, seed):
        gold = "3" if self.constant else str(task + 1)
        return TimeStep("How many?", hidden={"answer": gold, "left": 5, "room": WORDS[task]})

    def step(self, hidden, action):
        if action.text == hidden["answer"]:
            return TimeStep(f"Yes, the answer is {action.text}.", terminated=True, success=True)
        left = hidden["left"] - 1
        return TimeStep(
            f"Wrong answer: {left} tries left in the {hidden['room']} room. You said {action.text[:50]}.",
            hidden=hidden | {"left": left},
            terminated=not left,
            info={"left": left, "room": hidden["room"]},
        )


class Searchable(Riddle):
    """Sound. Its tool finds the answer, as it is meant to."""

    tools = (Tool("search", "Looks it up.", {"type": "object", "properties": {"query": {"type": "string"}}}),)

    def step(self, hidden, action):
        if action.text == "read the note":
            return TimeStep(f"The answer is {hidden}.", hidden=hidden)
        if action.tool_calls:
            return TimeStep(Observation(tool_results=[ToolResult("1", "search", hidden)]), hidden=hidden)
        return super().step(hidden, action)

    def example_actions(self):
        return ["read the note"]
