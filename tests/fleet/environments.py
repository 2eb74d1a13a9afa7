"""A live environment that shows a wrong history, and counts what its worker runs."""

import itertools
import time
import zlib

from envwire import LiveEnvironment, TimeStep

_steps_run = itertools.count(1)


def trail(seed, actions):
    return str(zlib.crc32(" ".join([str(seed), *actions]).encode()))


class Trail(LiveEnvironment):
    global_random = False

    def __init__(self, branching="replay", length=1000):
        self.branching, self.length = branching, length

    def identity(self):
        return self.length

    def reset(self, task, seed):
        self.seed, self.actions = seed, []
        return TimeStep(trail(seed, []))

    def step(self, action):
        if action.text.startswith("sleep"):
            time.sleep(float(action.text.split()[1]))
        self.actions.append(action.text)
        done = len(self.actions) == self.length
        return TimeStep(trail(self.seed, self.actions), terminated=done, info={"steps_run": next(_steps_run)})
