import random

import nltk
import pytest
import textarena
from hypothesis import given, settings
from hypothesis import strategies as st

import envwire
from envwire import Action, EnvironmentFailed, InvalidRequest
from envwire.testing import assert_passes
from envwire_adapters import textarena as adapter
from envwire_adapters.textarena.opponents import LEGAL_MOVES
from tests.oracle import Turn, assert_same_as_library
from tests.suites.textarena.players import first_listed, moves_in
from tests.support import serve
from tests.word_lists import WORDS, use_nltk_data, write_nltk_data

PLAYERS = "tests.suites.textarena.players"
CELLS = [f"[{row} {column}]" for row in range(8) for column in range(8)]
SQUARES = [f"[{square}]" for square in range(9)]
ALONE = {
    "Blackjack-v0": ["[hit]", "[stand]", "I will [Stand].", "stand", "double"],
    "Minesweeper-v0": CELLS,
    "2048-v0-train": ["[up]", "[down]", "[left]", "[right]"],
    "GuessTheNumber-v0": [f"[{number}]" for number in range(22)],
}


def library(id, players=1, seat=0, opponent=None):
    """Its text, less what was shown before and the echo of the seat's own moves."""

    def directly(task, seed):
        game = textarena.make(id)
        game.reset(num_players=players, seed=seed)
        shown, over = "", False
        while True:
            while not over and game.state.current_player_id != seat:
                over, _ = game.step(opponent(game.get_observation()[1]))
            game.state.current_player_id = seat
            whole = game.get_observation()[1]
            assert id.endswith("-train") or whole.startswith(shown)
            text = whole if id.endswith("-train") else whole[len(shown) + 1 :]
            action = yield Turn(text, game.close()[0][seat] if over else 0, over)
            name = game.state.role_mapping[seat]
            shown = f"{whole}\n[{name}] {action if '[' in action else f'[{action}]'}"
            over, _ = game.step(action)

    return directly


def started(id, **options):
    """The adapter's own object, to look inside the game."""
    env = adapter.find(id)(**options)
    env.setup()
    return env, env.reset(0, 0).observation


@pytest.fixture(scope="module")
def client():
    with serve(*(f"textarena/{id}" for id in ALONE), workers=1) as server, envwire.Client(server.address) as client:
        yield client


@pytest.mark.parametrize("id", ALONE)
def test_a_single_player_game_is_the_librarys(id, client):
    transcripts = assert_same_as_library(client.env(f"textarena/{id}"), library(id), ALONE[id])
    assert len({tuple(transcript.turns) for transcript in transcripts}) > 50
    assert id.startswith("2048") or len({transcript.turns[-1].reward for transcript in transcripts}) > 2


@pytest.mark.parametrize(
    ("id", "seeds"),
    [
        ("RushHour-v0", range(4)),
        ("Sokoban-v0", range(2, 10)),
        ("Sokoban-v0-medium", [9, 10]),
        ("Sudoku-v0-hard", range(1, 5)),
    ],
)
def test_a_board_that_is_searched_for_is_the_librarys(id, seeds):
    """The library deals these seeds within a second."""
    env, _ = started(id)
    for seed in seeds:
        assert env.reset(0, seed).observation == next(library(id)(0, seed)).observation


@pytest.mark.parametrize(
    ("id", "search"),
    [
        ("RushHour-v0", "RushHour.env.RushHourEnv._is_solvable"),
        ("Sokoban-v0", "Sokoban.utils.reverse_playing"),
        ("Sudoku-v0-hard", "Sudoku.env.SudokuEnv._count_solutions"),
    ],
)
def test_the_librarys_slow_search_is_not_used(id, search, monkeypatch):
    monkeypatch.setattr(f"textarena.envs.{search}", None)
    assert started(id)[1]


def test_a_game_against_a_function_is_the_librarys():
    directly = library("KuhnPoker-v0", 2, seat=1, opponent=lambda view: moves_in(view)[0])
    with envwire.make("textarena/KuhnPoker-v0", opponent=f"{PLAYERS}:first_listed", seat=1) as env:
        transcripts = assert_same_as_library(env, directly, ["[check]", "[bet]", "[call]"])
    assert {transcript.turns[-1].reward for transcript in transcripts} >= {-1, 1}


def test_a_game_against_the_random_opponent_is_the_librarys():
    def any_listed(view):
        return random.choice(moves_in(view.rpartition("Available Moves:")[2]))

    with envwire.make("textarena/TicTacToe-v0", runtime="inline") as env:
        transcripts = assert_same_as_library(env, library("TicTacToe-v0", 2, opponent=any_listed), SQUARES)
    assert {transcript.turns[-1].reward for transcript in transcripts} >= {-1, 1}


@pytest.mark.parametrize("id", ["Blackjack-v0", "Minesweeper-v0", "ConnectFour-v0"])
def test_it_passes_the_checks(id):
    assert assert_passes(f"textarena/{id}", check_timeout=120)["snapshots"].status == "pass"


@pytest.mark.parametrize("id", [id for id in adapter.names() if id.rpartition("-v0")[0] in LEGAL_MOVES])
def test_the_random_opponent_makes_only_legal_moves(id):
    env, _ = started(id)
    game = env._start(env._players, seed=1)
    game.state.error_allowance, over = 0, False
    while not over:
        over, _ = game.step(env._opponent(game, game.get_observation()[1]))
    assert not any(facts["invalid_move"] for facts in game.close()[1].values())


def test_an_opponents_reasoning_and_hidden_move_are_not_shown():
    assert "secret" in first_listed("[1]")
    env, _ = started("TicTacToe-v0", opponent=f"{PLAYERS}:first_listed")
    seen = env.step(Action("<think>[0] or [1]?</think>[4]")).observation
    assert "secret" not in seen
    assert env._game.state.game_state["board"][1][1] == "O"
    _, opening = started("IteratedRockPaperScissors-v0", seat=1)
    assert "[Player 0]" not in opening


def test_an_opponents_failure_is_no_win():
    with envwire.make("textarena/TicTacToe-v0", runtime="inline", opponent=f"{PLAYERS}:mute") as env:
        with pytest.raises(EnvironmentFailed, match="must return its move as a str"):
            env.step(env.reset(), "[4]")


def test_a_game_that_ends_before_the_first_turn_gives_its_result():
    env, opening = started("KuhnPoker-v0-train", opponent=f"{PLAYERS}:passing", seat=0)
    assert "ended before" in opening
    assert env.step(Action("[bet]")).info == {"forfeited": [1]}


def test_a_lost_game_keeps_its_secret_and_is_no_success():
    env, _ = started("GuessTheNumber-v0", max_number=10**6, max_turns=1)
    secret = env._game.game_number
    results = [env.step(Action(f"[{secret + off}]")) for off in (1, 2)]
    assert results[-1].terminated
    assert results[-1].rewards.total > 0.99
    assert results[-1].success is False
    assert str(secret) not in repr(results)


def test_a_solved_fifteen_puzzle_is_a_win():
    env, _ = started("FifteenPuzzle-v0")
    env._game.board[:] = [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12], [13, 14, None, 15]]
    result = env.step(Action("[left]"))
    assert (result.rewards.total, result.success) == (1, True)


@pytest.mark.parametrize("id", ["Countdown-v0", "Cryptarithm-v0", "Slitherlink-v0", "ThreeCardMonte-v0"])
def test_a_forfeit_earns_a_number(id):
    env, _ = started(id)
    warning, end = env.step(Action("no")), env.step(Action("no"))
    assert "Use" in warning.observation
    assert (end.info, end.success) == ({"forfeited": [0]}, False)
    assert 0 <= end.rewards.total < 1


@pytest.mark.parametrize(
    ("id", "reward"), [("SantoriniBaseFixed-v0", -1), ("MarketEntryGame-v0", 0), ("PublicGoodsGame-v0", 0)]
)
def test_a_game_of_invalid_moves_ends(id, reward):
    env, _ = started(id, opponent=f"{PLAYERS}:passing")
    end = next(result for _ in range(50) if (result := env.step(Action("pass"))).terminated)
    assert end.rewards.total == reward
    assert 0 in end.info["forfeited"]


@settings(max_examples=60)
@given(
    st.sampled_from(["Sudoku-v0", "ConnectFour-v0", "TicTacToe-v0", "Mastermind-v0", "Nim-v0"]),
    st.lists(st.sampled_from(["[", "]", " ", "1", "99", "9" * 5000, "\u00b2", "col ", "\0", "<think>"]), max_size=7),
)
def test_any_reply_gets_a_result(id, pieces):
    result = started(id)[0].step(Action("".join(pieces)))
    assert result.observation
    assert not result.success


def test_word_games_download_nothing(tmp_path, monkeypatch):
    use_nltk_data(tmp_path, monkeypatch)
    with pytest.raises(InvalidRequest, match=r"python -m nltk\.downloader words"):
        envwire.make("textarena/Hangman-v0", runtime="inline")
    write_nltk_data(tmp_path)
    with envwire.make("textarena/Hangman-v0", runtime="inline") as env:
        assert_same_as_library(env, library("Hangman-v0"), [f"[{guess}]" for guess in (*"aeot", *WORDS)], episodes=8)
    with envwire.make("textarena/Wordle-v0", runtime="inline") as env:
        state = env.reset()
        assert sum(bool(env.step(state, f"[{word}]").success) for word in WORDS) == 1
    with pytest.raises(AssertionError, match="tried to download"):
        nltk.download("words")


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("Sudoko-v0", {}, "Did you mean 'Sudoku-v0'"),
        ("Sudoku-v0-raw", {}, "use textarena/Sudoku-v0"),
        ("Sudoku-v0", {"clue": 3}, "Did you mean 'clues'"),
        ("Sudoku-v0", {"clues": "3"}, "must be of type int"),
        ("Sudoku-v0", {"players": 2}, "has to be 1"),
        ("Nim-v0", {"seat": 2}, "from 0 to 1"),
        ("Nim-v0", {"opponent": "clever"}, "'random' or a function"),
        ("Golf-v0", {"players": 3}, "more than two"),
        ("Battleship-v0", {}, "set opponent to"),
        ("Bandit-v0", {}, "regret"),
        ("TwentyQuestions-v0", {}, "OpenRouter"),
    ],
)
def test_a_refusal_says_why(id, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(f"textarena/{id}", runtime="inline", **options)
