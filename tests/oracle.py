"""Compares a served environment with its library, played directly: alone, interleaved and on branches.

    def directly(task, seed):
        game = library.make(seed)
        action = yield Turn(game.opening)
        while True:
            action = yield Turn(*game.step(action))

    transcripts = assert_same_as_library(env, directly, ["left", "right"])

The library plays one episode at a time, always from its start, so it needs no snapshots and may use global state.
"""

import random
from contextlib import closing
from typing import Any, NamedTuple

from envwire import EnvwireError, StepResult

_PLAYED_ALONE = 3


class Turn(NamedTuple):
    """What a reset or a step must give."""

    observation: Any
    reward: Any = 0.0
    terminated: bool = False
    truncated: bool = False


class Transcript(NamedTuple):
    start: tuple[int, int]
    actions: list
    turns: list[Turn]
    """The reset's, then one for each action."""


def text_of(observation):
    return observation.text


def total_of(rewards):
    return rewards.total


def assert_same_as_library(
    env, directly, policy, *, episodes=64, steps=12, starts=None, observed=text_of, earned=total_of
):
    """Returns the library's transcripts, so that a test can assert that they reach what it is about.

    `directly(task, seed)` is a generator that yields the first `Turn`, and another for each action sent to it.
    `policy` is a list of actions to draw from, or a function of a `random.Random` and the `Transcript` so far.
    `starts` are (task, seed) pairs. `observed` turns an `Observation`, and `earned` a step's `SignalBundle`, into
    what a `Turn` holds.
    """
    choose = policy if callable(policy) else lambda rng, _: rng.choice(policy)
    starts = starts or [(seed % (env.spec.num_tasks or 1), seed) for seed in range(episodes)]

    def record(start, opening, name):
        return _record(directly, start, opening, choose, random.Random(name), steps)

    def turn_of(result):
        if not isinstance(result, StepResult):
            return Turn(observed(result.observation))
        observation = observed(result.next_state.observation)
        return Turn(observation, earned(result.rewards), result.terminated, result.truncated)

    transcripts = [record(start, [], f"stem {number}") for number, start in enumerate(starts)]
    for transcript in transcripts[:_PLAYED_ALONE]:
        _follow(env, [transcript], _reset(env, [transcript], turn_of), turn_of, "alone")
    paths = _follow(env, transcripts, _reset(env, transcripts, turn_of), turn_of, "interleaved")

    # Twice from each point: the first branch is replayed, and the second may come from a snapshot.
    stems = [path[: 1 + number % max(len(path) - 1, 1)] for number, path in enumerate(paths)]
    for attempt in range(2):
        branches = [
            record(transcript.start, transcript.actions[: len(stem) - 1], f"branch {attempt} of {number}")
            for number, (transcript, stem) in enumerate(zip(transcripts, stems, strict=True))
        ]
        _follow(env, branches, [list(stem) for stem in stems], turn_of, "on a branch")
    return transcripts


def _record(directly, start, opening, choose, rng, steps):
    with closing(directly(*start)) as game:
        transcript = Transcript(start, [], [next(game)])
        _, actions, turns = transcript
        while len(actions) < steps and not (turns[-1].terminated or turns[-1].truncated):
            actions.append(opening[len(actions)] if len(actions) < len(opening) else choose(rng, transcript))
            turns.append(game.send(actions[-1]))
    return transcript


def _reset(env, transcripts, turn_of):
    states = env.reset_many(transcript.start for transcript in transcripts)
    for transcript, state in zip(transcripts, states, strict=True):
        _compare(transcript, 0, state, turn_of, "at its reset")
    return [[state] for state in states]


def _follow(env, transcripts, paths, turn_of, how):
    """Extends each path, a list of states, to its transcript's end. All take one step in turn."""
    while running := [(t, path) for t, path in zip(transcripts, paths, strict=True) if len(path) < len(t.turns)]:
        results = env.step_many((path[-1], transcript.actions[len(path) - 1]) for transcript, path in running)
        for (transcript, path), result in zip(running, results, strict=True):
            _compare(transcript, len(path), result, turn_of, how)
            path.append(result.next_state)
    return paths


def _compare(transcript, step, result, turn_of, how):
    where = f"(task, seed) {transcript.start} {how}, after {transcript.actions[:step]}"
    if isinstance(result, EnvwireError):
        raise AssertionError(f"{where}: {type(result).__name__}: {result}") from result
    served, expected = turn_of(result), transcript.turns[step]
    assert served == expected, f"{where}:\n served {served!r}\nlibrary {expected!r}"
