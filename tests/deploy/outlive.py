"""Walks FrozenLake on three replicas while the command in its arguments kills one. It runs in another network."""

import subprocess
import sys

from envwire import Client
from tests.support import eventually

with Client("127.0.0.1:50051") as client:
    env = client.env("frozenlake")

    def on_every_replica():
        states = env.reset_many([(0, 0)] * 30)
        return len({state.replica for state in states}) == 3 and states

    states = eventually(on_every_replica, 120)
    for step, action in enumerate(["down", "down", "right", "right", "down", "right"]):
        if step == 3:
            subprocess.run(sys.argv[1:], check=True)
        results = env.step_many([(state, action) for state in states])
        states = [result.next_state for result in results]
    assert [result.rewards.total for result in results] == [1] * 30
    assert len({state.replica for state in states}) == 2
