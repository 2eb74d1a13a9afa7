"""A catalogue with every setting of a release. It must mean the same in every later release."""

import contextlib
from pathlib import Path

import pytest

import envwire
from envwire_server.config import load_config
from envwire_server.pool.containers.mounts import Mount
from envwire_server.worker.assignment import Bounds

FOLDER = Path(__file__).with_name("catalogue")


@pytest.fixture
def config(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "secret")
    return load_config([], catalogue=FOLDER / "catalogue.toml")


def test_its_pools_have_their_settings(config):
    shared, own, contained = config.pools
    assert (config.listen, shared.assignment.reveal) == ("127.0.0.1:6000", True)
    assert [entry.name for entry in shared.assignment.entries] == ["quiz", "lake"]
    assert (shared.workers, shared.start_timeout, shared.assignment.bounds) == (3, 100, Bounds(30, 2**30, 50, 8, 60))
    assert Path(own.place.executable).name == "python3"
    container = contained.place
    assert (container.image, container.network, container.variables) == ("mine", "bridge", ["JUDGE_KEY"])
    assert Mount(str(FOLDER / "questions.csv"), "/data/questions.csv") in container.mounts


def test_its_environments_load_with_their_options(config, monkeypatch):
    monkeypatch.chdir(FOLDER)
    entries = [entry for pool in config.pools for entry in pool.assignment.entries]
    with contextlib.ExitStack() as stack:
        envs = {e.name: stack.enter_context(envwire.make(e.id, runtime="inline", **e.options)) for e in entries}
        rewards = envs["quiz"].score(1, "Lima").by_name()
        assert (envs["quiz"].spec.max_steps, rewards["correctness"].reward, rewards["correctness"].weight) == (2, 1, 2)
        assert (rewards["length"].reward_type, rewards["length"].weight) == (envwire.RewardType.FORMAT, 0.5)
        assert envs["quiz"].spec.fingerprint.startswith("8a5fc618ffe56db1541d537517295e92+")  # Data sets hold it.
        assert envs["judged"].spec.signals == ("right", "tutor")
        state = envs["lake"].reset()
        for action in ("down", "down", "right", "right", "down", "right"):
            state = (last := envs["lake"].step(state, action)).next_state
        assert last.success
