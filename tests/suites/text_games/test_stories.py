"""Jericho and TextWorld, on a story file that TextWorld compiles."""

import os
import shutil
from pathlib import Path

import jericho
import pytest
import textworld

import envwire
from envwire import InvalidRequest
from envwire.testing import check
from tests import endurance
from tests.oracle import Turn, assert_same_as_library
from tests.support import serve

WALKTHROUGH = ["take apple", "go south", "open type Q chest", "take coin from type Q chest"]
COMMANDS = [*WALKTHROUGH, "eat apple", "go north", "drop apple", "take", "xyzzy", "", "look. inventory"]
ESCAPES = [
    *("save", "restore", "script", "script on", "transcript", "restart", "undo", "recording", "replay"),
    *("SAVE", "look. save", "look then save", "oops save", "transcript!", "<action>save</action>"),
    *("tw-extra-infos score", "tw-trace-actions", "print_state", "enable print state option", "restrict commands"),
    *("\\x", "\\help", "\\X", "look\0", "look\ntake apple", "look\rtake apple", "\x12", "é" * 99, "x" * 150),
]

both = pytest.mark.parametrize("adapter", ["jericho", "textworld"])


def play(env, actions, state=None):
    results, state = [], state or env.reset()
    for action in actions:
        results.append(env.step(state, action))
        state = results[-1].next_state
    return results


def mostly_the_walkthrough(rng, transcript):
    return WALKTHROUGH[len(transcript.actions) % 4] if rng.random() < 0.6 else rng.choice(COMMANDS)


def test_jericho_is_the_library(story):
    def directly(task, seed):
        game = jericho.FrotzEnv(str(story), seed=1)
        action = yield Turn(game.reset()[0])
        while True:
            action = yield Turn(*game.step(action)[:3])

    with envwire.make(f"jericho/{story}") as env:
        transcripts = assert_same_as_library(env, directly, mostly_the_walkthrough, episodes=12)
    assert any(sum(turn.reward for turn in turns) == 3 for _, _, turns in transcripts)


@pytest.mark.parametrize(("name", "listed"), [("tw-coin", False), ("coin", True)])
def test_textworld_is_the_library(story, tmp_path, name, listed):
    for suffix in (".z8", ".json"):
        shutil.copy(story.with_suffix(suffix), tmp_path / f"{name}{suffix}")

    def text(state):
        if not listed or state.done:
            return state.feedback
        return "\n".join([state.feedback.rstrip(), "", "Admissible commands:", *state.admissible_commands])

    def directly(task, seed):
        game = textworld.start(str(tmp_path / f"{name}.z8"), textworld.EnvInfos(admissible_commands=listed))
        action, before = (yield Turn(text(game.reset()))), 0
        while True:
            state, score, done = game.step(action)
            action, before = (yield Turn(text(state), score - before, done)), score

    with envwire.make(f"textworld/{tmp_path}", admissible_commands=listed) as env:
        transcripts = assert_same_as_library(env, directly, mostly_the_walkthrough, episodes=12)
    assert any(sum(turn.reward for turn in turns) == 3 for _, _, turns in transcripts)


@both
def test_only_a_win_is_a_success(story, adapter):
    with envwire.make(f"{adapter}/{story}", max_steps=4) as env:
        won = play(env, [f"<think>Hm.\nSo.</think>Action: {command}" for command in WALKTHROUGH])
        assert [result.rewards.total for result in won] == [1, 0, 1, 1]
        assert [result.success for result in won] == [None, None, None, True]
        assert won[-1].info["score"] == won[-1].info["max_score"] == 3

        lost = play(env, ["take apple", "eat apple"])[-1]
        assert (lost.terminated, lost.success) == (True, False)
        gave_up = play(env, ["take apple", "quit", "y"])[-1]
        assert (gave_up.terminated, gave_up.success, gave_up.rewards.total) == (True, False, 0)
        too_slow = play(env, ["take apple", "look", "save", "look"])[-1]
        assert (too_slow.truncated, too_slow.success) == (True, False)


@both
def test_a_snapshot_keeps_the_score(story, adapter):
    with envwire.make(f"{adapter}/{story}") as env:
        state = play(env, WALKTHROUGH[:3])[-1].next_state
        env.checkpoint(state)
        branches = [env.step(state, command) for command in ("look", "xyzzy", "take", WALKTHROUGH[3])]
    assert [branch.rewards.total for branch in branches] == [0, 0, 0, 1]


@both
def test_no_text_escapes_the_interpreter(story, adapter, tmp_path):
    id = f"{adapter}/{story}"
    with serve(id, workers=1, cwd=tmp_path) as server, envwire.Client(server.address) as client:
        env = client.env(id)
        refused = play(env, ESCAPES)
        assert [action for action, result in zip(ESCAPES, refused, strict=True) if not result.info.get("refused")] == []
        after, fresh = play(env, WALKTHROUGH, refused[-1].next_state), play(env, WALKTHROUGH)
    assert [r.next_state.observation.text for r in after] == [r.next_state.observation.text for r in fresh]
    assert list(tmp_path.iterdir()) == []


def test_a_save_that_passes_the_filter_halts_the_game(story, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("envwire_adapters.text_games.stories._OUTSIDE_THE_STORY", ())
    with envwire.make(f"jericho/{story}", runtime="inline") as env:
        assert all(play(env, ["look", command])[-1].terminated for command in ("save", "restore"))
    assert list(tmp_path.iterdir()) == []


@both
def test_a_transcript_that_passes_the_filter_is_not_written(story, adapter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("envwire_adapters.text_games.stories._OUTSIDE_THE_STORY", ())
    with envwire.make(f"{adapter}/{story}", runtime="inline") as env:
        state = env.step(env.reset(), "script").next_state
        env.checkpoint(state)  # Restoring it may type the command again.
        assert all(play(env, WALKTHROUGH, state)[-1].success for _ in range(2))
    assert list(tmp_path.iterdir()) == []
    assert "transcript failed" in state.observation.text


@both
def test_check_passes(story, adapter):
    report = check(f"{adapter}/{story}", check_timeout=120)
    assert report.passed, report.failures
    assert report["snapshots"].status == "pass"


@both
def test_endurance(story, adapter):
    with endurance.served(f"{adapter}/{story}") as (server, env):
        endurance.assert_survives_random_actions(server, env, [*COMMANDS, *ESCAPES[:15], "quit", "y", "again"])
        endurance.assert_episodes_leave_nothing(server, env, WALKTHROUGH)


def test_a_line_of_many_words_is_refused_where_it_may_overflow(story, tmp_path):
    with envwire.make(f"jericho/{shutil.copy(story, tmp_path / 'coin.z8')}", runtime="inline", rewards=False) as env:
        fits, overflows = play(env, ["z." * 7 + "z", "z." * 8])
    assert ("refused" in fits.info, "refused" in overflows.info) == (False, True)


def test_a_story_without_a_score_is_played_only_on_request(story, tmp_path):
    unknown = shutil.copy(story, tmp_path / "coin.z8")
    with pytest.raises(InvalidRequest, match=r"cannot read the score.*rewards=false"):
        envwire.make(f"jericho/{unknown}", runtime="inline")
    with pytest.raises(InvalidRequest, match=r"\.json file beside it"):
        envwire.make(f"textworld/{unknown}", runtime="inline")
    with envwire.make(f"jericho/{unknown}", runtime="inline", rewards=False) as env:
        result = env.step(env.reset(), "take apple")
    assert "apple" in result.next_state.observation.text
    assert (env.spec.signals, result.rewards.signals, result.success) == ((), (), None)


@both
@pytest.mark.parametrize("keep", [slice(0, 0), slice(0, 5000), slice(1, None)])
def test_a_damaged_story_is_refused(story, tmp_path, adapter, keep):
    (tmp_path / story.name).write_bytes(story.read_bytes()[keep])
    with pytest.raises(InvalidRequest, match="not a whole Z-machine story"):
        envwire.make(f"{adapter}/{tmp_path}", runtime="inline")


def test_a_story_without_a_suffix_is_refused(story, tmp_path):
    with pytest.raises(InvalidRequest, match="end its name with a suffix"):
        envwire.make(f"jericho/{shutil.copy(story, tmp_path / 'tw-coin')}", runtime="inline")


@both
def test_a_bare_folder_name_is_beside_the_catalogue(story, tmp_path, adapter):
    shutil.copytree(story.parent, tmp_path / "games")
    (catalogue := tmp_path / "catalogue.toml").write_text(f'envs.coin.id = "{adapter}/games"')
    with serve(config=catalogue, workers=1) as server, envwire.Client(server.address) as client:
        assert client.env("coin").spec.num_tasks == 1


@both
def test_a_missing_story_is_refused(tmp_path, adapter):
    with pytest.raises(InvalidRequest, match="no story file"):
        envwire.make(f"{adapter}/{tmp_path}/zork.z5", runtime="inline")


@pytest.mark.parametrize("name", ["detective.z5", "zork1.z5"])
def test_a_published_game_is_won(name):
    path = Path(os.environ.get("ENVWIRE_JERICHO_GAMES", ""), name)
    if not path.is_file():
        pytest.skip(f"set ENVWIRE_JERICHO_GAMES to a folder that holds {name}")
    game = jericho.FrotzEnv(str(path))
    game.reset()
    with envwire.make(f"jericho/{path}") as env:
        results = play(env, game.get_walkthrough())
    assert [result.rewards.total for result in results] == [game.step(move)[1] for move in game.get_walkthrough()]
    assert results[-1].success
    assert results[-1].info["score"] == game.get_max_score()
