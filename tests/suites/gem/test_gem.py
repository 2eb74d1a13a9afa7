import json
import random

import gem
import pytest
from datasets import Dataset
from gem.envs.math_env import MathEnv
from gem.envs.qa_env import QaEnv
from gem.tools.python_code_tool import PythonCodeTool
from gem.tools.tool_env_wrapper import ToolEnvWrapper
from gem.wrappers.observation_wrapper import ObservationWrapper

import envwire
from envwire import InvalidRequest
from envwire.testing import assert_passes
from envwire_adapters.gem import mathematics
from envwire_adapters.grading import within_budget
from tests.oracle import Turn, assert_same_as_library
from tests.support import serve
from tests.word_lists import WORDS, use_nltk_data, write_nltk_data


def boxed(*answers):
    return [rf"So: \boxed{{{answer}}}" for answer in answers]


DIRECTIONS = boxed("up", "down", "left", "right")
GAMES = {
    "game:Minesweeper-v0-easy": boxed(*(f"reveal {row} {column}" for row in range(5) for column in range(5)), "no"),
    "game:Game2048-v0-easy": DIRECTIONS,
    "game:GuessTheNumber-v0-random": boxed(*range(30)),
}
PROBLEMS = [
    {"problem": "Halve 1.", "answer": r"\frac{1}{2}"},
    {"problem": "Add 40 and 2.", "answer": "42"},
    {"problem": "Double x + 1.", "answer": "2x+2"},
    {"problem": "Take the root of 8.", "answer": r"2\sqrt{2}"},
]
ANSWERS = [*boxed("0.5", "1/2", "42", "42.0", "41", "2(x+1)", r"\sqrt{8}", ""), "42"]


def library_game(id):
    def directly(task, seed):
        # With no history, the wrapper only joins an observation to its suffix.
        game = ObservationWrapper(gem.make(id), include_action=False, include_chat_template=False)
        game.obs_queue = type(game.obs_queue)(maxlen=1)
        action = yield Turn(game.reset(seed)[0])
        while True:
            action = yield Turn(*game.step(action)[:4])

    return directly


def library_questions(open_task):
    def directly(task, seed):
        env, question = open_task(task)
        action = yield Turn(question)
        while True:
            text, reward, terminated, *_ = env.step(action)
            action = yield Turn("" if terminated else text, reward, terminated)

    return directly


def library_mathematics(rows):
    env = MathEnv(dataset=Dataset.from_list(rows), use_mp=False)
    env._local_step = lambda action: ("", env.check_correct(action, env.answer), True, True, {})  # Without its timer.
    return env


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


@pytest.fixture(autouse=True)
def no_alarms(monkeypatch):
    """The oracle must not depend on load either."""
    monkeypatch.setattr("signal.alarm", lambda seconds: 0)


@pytest.fixture(scope="module")
def problems(tmp_path_factory):
    return write(tmp_path_factory.mktemp("gem") / "problems.jsonl", PROBLEMS)


@pytest.fixture(scope="module")
def client(problems):
    ids = [f"gem/{id}" for id in (*GAMES, "rg:leg_counting", "rg:countdown", "rg:n_queens")]
    catalogue = f'envs.mathematics = {{ id = "gem/math:GSM8K", options.dataset = "{problems}" }}'
    with serve(*ids, catalogue=catalogue, workers=1) as server, envwire.Client(server.address) as client:
        yield client


@pytest.mark.parametrize("id", GAMES)
def test_a_game_is_the_librarys(id, client):
    transcripts = assert_same_as_library(client.env(f"gem/{id}"), library_game(id), GAMES[id])
    assert len({tuple(transcript.turns) for transcript in transcripts}) > 50
    assert any(turn.reward > 0 for transcript in transcripts for turn in transcript.turns)


def test_a_sokoban_room_is_the_librarys_without_its_slow_search(monkeypatch):
    game = gem.make("game:Sokoban-v0-easy")  # A constructor deals too, so it is made small and then enlarged.
    game.dim_room, game.num_boxes, game.num_gen_steps = (8, 8), 4, 27
    boards = {seed: game.reset(seed)[1]["suffix"] for seed in (0, 4, 5)}
    monkeypatch.setattr("gem.envs.game_env.sokoban.utils.reverse_playing", None)
    with envwire.make("gem/game:Sokoban-v0-hard", runtime="inline") as env:
        for seed, board in boards.items():
            assert env.reset(seed=seed).observation.text.endswith(board)


def test_only_a_win_is_a_success():
    with envwire.make("gem/game:GuessTheNumber-v0-easy", runtime="inline", max_turns=1) as env:
        state = env.reset()
        results = [env.step(state, guess) for guess in boxed(*range(1, 11), "9" * 5000)]
    assert [result.success for result in results] == [result.rewards.total == 1 for result in results]
    assert sum(result.success for result in results) == 1
    assert sum(result.rewards.total > 0 for result in results) > 5


def test_each_task_is_another_game_and_the_callers_generator_is_left_alone():
    before = random.getstate()
    with envwire.make("gem/game:Sudoku-v0-easy", runtime="inline") as env:
        assert len({env.reset(task, seed=2**40).observation.text for task in range(5)}) == 5
    assert random.getstate() == before


def test_word_games_download_nothing(tmp_path, monkeypatch):
    use_nltk_data(tmp_path, monkeypatch)
    with pytest.raises(InvalidRequest, match=r"python -m nltk\.downloader words"):
        envwire.make("gem/game:Wordle-v0-easy", runtime="inline")
    write_nltk_data(tmp_path)
    with envwire.make("gem/game:Wordle-v0-easy", runtime="inline") as env:
        monkeypatch.setattr("nltk.download", lambda name: False)  # The oracle's own.
        assert_same_as_library(env, library_game("game:Wordle-v0-easy"), boxed(*WORDS[:7]), episodes=8)


def test_a_procedural_question_is_the_librarys(client):
    env = gem.make("rg:leg_counting")

    def open_task(task):
        env.ds_iter = iter([env.ds[task]])
        return env, env.reset()[0]

    def answer(rng, transcript):
        return rng.choice([*boxed(env.data["answer"], f"about {env.data['answer']}", 1), env.data["answer"]])

    transcripts = assert_same_as_library(client.env("gem/rg:leg_counting"), library_questions(open_task), answer)
    assert {transcript.turns[-1].reward for transcript in transcripts} > {0, 1}


def test_mathematics_is_the_librarys(client):
    env = library_mathematics(PROBLEMS)
    env.dataset = PROBLEMS
    directly = library_questions(lambda task: (env, env.reset(idx=task)[0]))
    transcripts = assert_same_as_library(client.env("mathematics"), directly, ANSWERS)
    assert {transcript.start[0] for transcript in transcripts if transcript.turns[-1].reward} == {0, 1, 2, 3}


def test_a_csv_files_answers_are_taken_as_written(tmp_path):
    golds = ["1,2", "(12)", "05/01/2020"]
    (tmp_path / "a.csv").write_text("problem,answer\n" + "".join(f'q,"{gold}"\n' for gold in golds))
    with envwire.make("gem/math:GSM8K", runtime="inline", dataset=tmp_path / "a.csv") as env:
        assert [env.reveal(env.reset(task)).gold for task in range(3)] == [[gold] for gold in golds]


def test_trivia_is_the_librarys(tmp_path):
    rows = [{"problem": "Norway's capital?", "answer": ["Oslo", "Christiania"]}]
    library = QaEnv(dataset=Dataset.from_list(rows), question_key="problem")
    replies = [f"<answer>{answer}</answer>" for answer in ("the OSLO.", "christiania", "Bergen")]
    with envwire.make("gem/qa:HotpotQA", runtime="inline", dataset=write(tmp_path / "qa.jsonl", rows)) as env:
        assert_same_as_library(env, library_questions(lambda task: (library, library.reset(0)[0])), replies)
        assert env.score(0, "No tags, at which the library raises.").total == 0


@pytest.mark.parametrize("name", ["gem/rg:countdown", "gem/rg:n_queens", "mathematics"])
def test_an_answer_is_never_run(name, client, tmp_path):
    marker = tmp_path / "marker"
    for answer in boxed(f"open({str(marker)!r}, 'w')", "9**9**9**9"):
        assert client.env(name).score(2, answer).total <= 0.05
    assert not marker.exists()


def test_the_grader_evaluates_only_formulas():
    def is_correct(answer):
        return within_budget(mathematics.is_correct, boxed(answer)[0], ["2x+2"], seconds=60)

    python = "[2*x+2][0]"
    assert MathEnv.check_correct(boxed(f"1*{python}")[0], "2x+2")
    assert not is_correct(f"1*{python}")
    assert is_correct("2(x+1)")


def test_the_python_tool_is_the_librarys_in_a_sandbox(problems, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The library makes folders where it is.
    rewards = {"tool_reward": 0.1, "tool_success_reward": 0.05, "max_tool_uses": 2}
    replies = ["<python>print(6 * 7)</python>", "```python\nraise SystemExit('no')```", *boxed(42)]

    def open_task(task):
        env = ToolEnvWrapper(library_mathematics([PROBLEMS[task]]), [PythonCodeTool()], **rewards)
        return env, env.reset()[0]

    with envwire.make("gem/math:GSM8K", runtime="inline", dataset=problems, tools=["python"], **rewards) as env:
        transcripts = assert_same_as_library(env, library_questions(open_task), replies, episodes=4)
        assert any(len(transcript.actions) == 3 for transcript in transcripts)

        def output(code):
            return env.step(env.reset(), f"<python>{code}</python>").next_state.observation.text

        assert "FileNotFoundError" in output(f"print(open({problems!r}).read())")
        assert output("print(gcd(12, 18))") == "Code execution result: 6\n\n"


@pytest.mark.parametrize("id", ["game:Minesweeper-v0-easy", "rg:leg_counting", "math:GSM8K"])
def test_it_passes_the_checks(id, problems):
    assert_passes(f"gem/{id}", check_timeout=120, **({"dataset": problems} if id.startswith("math") else {}))


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("game:Sudoku-v0-esy", {}, "Did you mean 'game:Sudoku-v0-easy'"),
        ("game:Sudoku-v0-easy", {"clue": 3}, "Did you mean 'clues'"),
        ("game:FifteenPuzzle-v0-random", {}, "does not start"),
        ("rg:gcd", {"tools": ["search"]}, "unknown tool 'search'"),
        ("rg:gcd", {"tool_rewards": 1}, "Did you mean 'tool_reward'"),
        ("math:GSM8K", {}, "set dataset='axon-rl/GSM-8k' to download"),
        ("code:Taco8k", {}, "use the `code` adapter"),
    ],
)
def test_a_refusal_says_why(id, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(f"gem/{id}", runtime="inline", **options)
