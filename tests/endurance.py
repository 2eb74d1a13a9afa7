"""Long runs through a real server: no action crashes an engine, and episodes leave nothing behind."""

import contextlib
import json
import random
from collections import Counter

import psutil

import envwire
from tests.support import eventually, is_gone, serve

MALFORMED = (
    "",
    " \t\r\n",
    "\0",
    "\\",
    "\\x",
    "\\help",
    "\x1b[2J\x7f\x08",
    "\ufeff\u202e\u00e9\u4e16\U0001f600",
    "%s%n%d {0} ${x}",
    "'; --\"",
    "../../x",
    "-1",
    "9" * 400,
    "[" * 8000,
    "a " * 5000,
    '{"name": [',
    "<answer>",
    "<think>",
    "__import__('os')._exit(1)",
)


@contextlib.contextmanager
def served(id, pool=None, **options):
    """A server with one worker and this environment. Gives both. `pool` has more settings for the pool."""
    pool = {"workers": 1, "timeout": 300, **(pool or {})}
    lines = [f"envs.it.id = {json.dumps(id)}", 'envs.it.pool = "it"']
    lines += [f"envs.it.options.{name} = {json.dumps(value, default=str)}" for name, value in options.items()]
    lines += [f"pools.it.{name} = {json.dumps(value)}" for name, value in pool.items()]
    with serve(catalogue="\n".join(lines)) as server, envwire.Client(server.address) as client:
        yield server, client.env("it")


def random_actions(examples, count, seed=0):
    """Well-formed examples, their words in a new order, examples with junk spliced in, and plain junk."""
    chance = random.Random(seed)
    words = " ".join(examples).split()

    def spliced():
        example = chance.choice(examples)
        cut = chance.randint(0, len(example))
        return example[:cut] + chance.choice(MALFORMED) + example[cut:]

    kinds = (
        lambda: chance.choice(examples),
        lambda: " ".join(chance.choices(words, k=chance.randint(1, 6))),
        spliced,
        lambda: chance.choice(MALFORMED),
        lambda: "".join(chr(chance.randrange(256)) for _ in range(chance.randint(1, 40))),
    )
    return [chance.choice(kinds)() for _ in range(count)]


def assert_survives_random_actions(server, env, examples, count=1000, task=0):
    """Each action gets an ordinary result, from the workers that were there at the start. Gives the results."""
    workers, results = server.workers(), []
    state = env.reset(task)
    for action in random_actions(examples, count):
        result = env.step(state, action)
        results.append(result)
        state = env.reset(task, seed=len(results)) if result.done else result.next_state
    env.release(state)
    assert server.workers() == workers
    return results


def assert_episodes_leave_nothing(server, env, actions, episodes=200, tasks=(0,), warm_up=20, megabytes=30):
    """Episodes of these actions, released where they do not end, add no process, thread, open file or memory."""

    def play(count):
        for episode in range(count):
            state = env.reset(tasks[episode % len(tasks)], seed=episode)
            for action in actions:
                state = env.step(state, action).next_state
                if state.metadata.is_terminal:
                    break
            env.release(state)

    workers = server.workers()
    play(warm_up)
    allowed = footprint(server) + Counter(threads=4, files=4, megabytes=megabytes)
    play(episodes)
    with contextlib.suppress(AssertionError):  # Instances are closed between calls, so a little later.
        eventually(lambda: footprint(server) <= allowed)
    excess = footprint(server) - allowed
    assert not excess, excess
    assert server.workers() == workers


def footprint(server):
    """What the server's workers and their descendants hold."""
    held = Counter()
    for process in server.process.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if not is_gone(process):
                memory = process.memory_info().rss // 2**20
                held.update(processes=1, threads=process.num_threads(), files=process.num_fds(), megabytes=memory)
    return held
