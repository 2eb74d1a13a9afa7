import pytest
from scienceworld import ScienceWorldEnv

import envwire
from envwire import InvalidRequest
from envwire.testing import check
from tests import endurance
from tests.support import eventually, is_gone

pytestmark = pytest.mark.timeout(1200)

# In the library, these make steam in some runs and not in others.
UNSTEADY = ["teleport to kitchen", "pour counter into sink", "activate sink", "use lighter on drawer", "look around"]
# Seeds sprout and bees fly, which takes new objects and chance.
GROWING = ["teleport to greenhouse", "open bee hive", "wait", "look around", "wait", "look around"]


@pytest.fixture(scope="module")
def served():
    with endurance.served("scienceworld/all", simplifications="easy", max_steps=500) as pair:
        yield pair


@pytest.fixture(scope="module")
def library():
    with pytest.MonkeyPatch.context() as patch:  # Or it would not even agree with itself.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:+UnlockExperimentalVMOptions -XX:hashCode=2 -Xmx512m")
        game = ScienceWorldEnv()
    yield game
    game.close()


def task_of(library, experiment, variation=0):
    earlier = library.task_names[: library.task_names.index(experiment)]
    return sum(map(library.get_max_variations, earlier)) + variation


def play(env, state, actions):
    results = []
    for action in actions:
        results.append(env.step(state, action))
        state = results[-1].next_state
    return results


def texts(results):
    return [result.next_state.observation.text for result in results]


@pytest.mark.parametrize(("experiment", "variation"), [("find-living-thing", 3), ("power-component", 1)])
def test_a_gold_path_wins_with_the_rewards_of_the_library(served, library, experiment, variation):
    _, env = served
    library.load(experiment, variation, "easy", generateGoldPath=True)
    opening, _ = library.reset()
    state = env.reset(task_of(library, experiment, variation))
    assert state.observation.text == f"{library.get_task_description()}\n\n{opening}"
    for action in library.get_gold_action_sequence():
        text, reward, done, _ = library.step(action)
        result = env.step(state, action)
        assert (*texts([result]), result.rewards.total, result.terminated) == (text, reward, done)
        if done:
            break
        state = result.next_state
    assert (result.success, result.info["score"]) == (True, 100)


def test_a_wrong_focus_fails(served):
    _, env = served
    result = env.step(env.reset(), "focus on agent")
    assert (result.rewards.total, result.terminated, result.success) == (-100, True, False)


def test_what_the_library_leaves_to_chance_repeats(served):
    _, env = served
    assert len({tuple(texts(play(env, env.reset(), UNSTEADY))) for _ in range(6)}) == 1


def test_episodes_in_one_jvm_do_not_meet(served, library):
    _, env = served
    task, wiring = task_of(library, "grow-fruit"), task_of(library, "power-component")
    alone = texts(play(env, env.reset(task), [*GROWING, "connect agent to sink"]))
    states = env.reset_many([(task, 0), (wiring, 0), (task, 1)])
    for action, expected in zip([*GROWING, "connect agent to sink"], alone, strict=True):
        results = env.step_many((state, action) for state in states)
        assert texts(results[::2]) == [expected, expected]
        states = [result.next_state for result in results]


def test_an_episode_outlives_its_jvm(served):
    server, env = served
    results = play(env, env.reset(), UNSTEADY)
    state = play(env, env.reset(), UNSTEADY[:-1])[-1].next_state
    (java,) = server.workers()[0].children()
    java.kill()
    eventually(lambda: is_gone(java))
    assert texts([env.step(state, UNSTEADY[-1])]) == texts(results[-1:])


def test_random_actions_crash_nothing(served):
    server, env = served
    examples = [*UNSTEADY, "open door", "0", "move sink to agent", "eat agent", "move bowl to bowl", "reset task"]
    endurance.assert_survives_random_actions(server, env, examples)


def test_java_lets_go_of_episodes_that_have_ended():
    with endurance.served("scienceworld/all", simplifications="easy") as (server, env):
        # Java's compiler is still at work, and takes memory for it. Keeping the worlds would take 160 MB.
        endurance.assert_episodes_leave_nothing(server, env, ["focus on agent"], megabytes=70)


def test_check_passes():
    report = check("scienceworld/lifespan-longest-lived", simplifications="easy", max_steps=8, check_timeout=120)
    assert report.passed, report.failures
    assert report["replay"].status == report["reference answer"].status == "pass"


def test_a_split_and_its_admissible_commands(library):
    library.load("melt", simplificationStr="easy")
    variations = library.get_variations_test()
    library.load("melt", variations[1], "easy")
    options = {"split": "test", "simplifications": "easy", "admissible_commands": True}
    with envwire.make("scienceworld/melt", runtime="inline", **options) as env:
        info = env.reset(task=1).metadata.info
    assert (env.spec.num_tasks, info["variation"]) == (len(variations), variations[1])
    assert info["admissible_commands"] == library.reset()[1]["valid"]


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("scienceworld/boyl", {}, "Did you mean 'boil'"),
        ("scienceworld/boil", {"split": "validation"}, "unknown split"),
        ("scienceworld/boil", {"simplifications": "easy,openDoors"}, "unknown simplification 'easy'"),
        ("scienceworld/all", {"simplifications": "noElectricalAction"}, "electrical tasks"),
        ("scienceworld/boil", {"java_memory_mb": 2}, "at least"),
    ],
)
def test_mistakes_are_explained(id, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(id, runtime="inline", **options)


def test_java_is_asked_for(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InvalidRequest, match="install a JRE"):
        envwire.make("scienceworld/boil", runtime="inline")
