"""tau2-bench itself, with a scripted model on loopback. Run these in a Python that has it installed."""

import json
import os

import pytest

import envwire
from envwire import Action, EnvironmentFailed, InvalidRequest, ToolCall, Unavailable
from tests.adapters.worlds.support import assert_passes, completion, play, scripted, upstream
from tests.endurance import assert_episodes_leave_nothing, assert_survives_random_actions, served
from tests.oracle import Turn, assert_same_as_library

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1800)]

DONE = '{"name": "done", "arguments": {}}'


@pytest.fixture(scope="module")
def path():
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    return upstream("ENVWIRE_TEST_TAU2", "a checkout of sierra-research/tau2-bench")


@pytest.fixture
def endpoint():
    """The user leaves when told goodbye, and toggles its phone when asked. The judge finds all met, once each."""

    def answer(_, body):
        last = body["messages"][-1]["content"]
        if body["model"] == "judge":
            findings = [{"expectedOutcome": "", "metExpectation": met, "reasoning": ""} for met in server.verdicts]
            return 200, completion(f"```json\n{json.dumps({'results': findings})}\n```")
        if last.startswith("Please call "):
            return 200, completion(None, (last.split()[-1], {}))
        return 200, completion("###STOP###" if "Goodbye" in last else f"I heard: {last}")

    with scripted(answer) as server:
        server.options = {"base_url": server.url, "model": "user", "judge_model": "judge"}
        yield server


def tasks_of(domain, split="base"):
    from tau2.registry import registry

    return registry.get_tasks_loader(domain)(split)


def calls_for(task):
    return [
        json.dumps({"name": one.name, "arguments": one.arguments}) for one in task.evaluation_criteria.actions or ()
    ]


def call(name, **arguments):
    return Action(tool_calls=[ToolCall("mine", name, arguments)])


def heard(observation):
    """In the words of the library's Gymnasium wrapper."""
    if observation.tool_results:
        return f"tool: {observation.tool_results[0].content}"
    return f"user: {observation.text}" if observation.text.startswith("I heard") else ""


def with_the_library(domain, tasks, **options):
    from tau2.gym.gym_agent import AgentGymEnv

    def directly(task, seed):
        game = AgentGymEnv(domain, tasks[task].id, **options)
        game._get_task = lambda: tasks[task]  # It knows only the base split.

        def seen():
            with game._agent._lock:  # Its own reset and step can return before its thread has noted the reply.
                return game._format_observation(game._agent.observation)

        game.reset()
        turn = Turn(seen())
        try:
            while True:
                _, reward, ended, _, _ = game.step((yield turn))
                turn = Turn("" if ended else seen(), reward, ended)
        finally:
            game.step(DONE)  # Ends its thread.

    return directly


@pytest.mark.parametrize(("domain", "split"), [("mock", "base"), ("telecom", "small")])
def test_solo_play_is_the_librarys(path, domain, split):
    tasks = [task for task in tasks_of(domain, split) if task.ticket and calls_for(task)]

    def choose(chance, game):
        others = ['{"name": "transfer_to_human_agents", "arguments": {"summary": 1}}', *calls_for(chance.choice(tasks))]
        remaining = [one for one in calls_for(tasks[game.start[0]]) if one not in game.actions]
        return chance.choice(others) if chance.random() < 0.3 else [*remaining, DONE][0]

    with served(f"tau2/{domain}", path=path, split=split, solo=True) as (_, env):
        directly = with_the_library(domain, tasks, solo_mode=True)
        starts = [(task, 0) for task in range(4)]
        games = assert_same_as_library(env, directly, choose, starts=starts, steps=6, observed=heard)
        assert any(game.turns[-1].reward == 1 for game in games)
        assert play(env, [DONE])[0].success is False


def test_solo_endurance_and_check(path):
    options = {"path": path, "split": "small", "solo": True}
    calls = calls_for(tasks_of("telecom", "small")[0])
    with served("tau2/telecom", **options) as (server, env):
        assert_survives_random_actions(server, env, calls)
        assert_episodes_leave_nothing(server, env, calls[:1], tasks=range(20))
    assert_passes("tau2/telecom", "purity", "replay", "junk actions", "reference answer", **options)


def test_a_new_bill_has_the_same_id_in_a_rebuilt_database(path):
    with envwire.make("tau2/telecom", runtime="inline", split="small", solo=True) as env:
        refuel = call("refuel_data", customer_id="C1002", line_id="L1004", gb_amount=1)
        bills = call("get_bills_for_customer", customer_id="C1002")
        before, _, first = play(env, [bills, refuel, bills])
        assert first.next_state.observation.text.count("bill_id") > before.next_state.observation.text.count("bill_id")
        assert play(env, [refuel, bills])[-1].next_state.observation.text == first.next_state.observation.text


def test_a_conversation_is_the_librarys(path, endpoint):
    tasks = tasks_of("retail")
    user = {"user_llm": "openai/user", "user_llm_args": {"api_base": endpoint.url, "api_key": "none"}}

    def choose(chance, game):
        expected = calls_for(tasks[game.start[0]])[-2:]
        return "Goodbye." if len(game.actions) == 4 else chance.choice([*expected, "One moment."])

    with served("tau2/retail", path=path, **endpoint.options) as (server, env):
        directly = with_the_library("retail", tasks, **user)
        games = assert_same_as_library(env, directly, choose, starts=[(0, 0)], observed=heard)
        assert any(game.turns[-1].terminated for game in games)

        won = play(env, [*calls_for(tasks[0]), "Goodbye."])[-1]
        assert (won.rewards.total, won.success, won.rewards.by_name("db").reward) == (1, True, 1)
        assert play(env, ["Goodbye."])[-1].success is False

        sums = play(env, [call("calculate", expression=text) for text in ("(1 + 2) / 7", "9**9**9**9")])
        assert [one.next_state.observation.tool_results[0].content for one in sums] == [
            "0.43",
            "Error: a number is too large",
        ]
        assert "Error in golden" not in server.log()


def test_the_user_has_tools_of_its_own(path, endpoint):
    tasks = tasks_of("telecom", "small")
    task = next(n for n, task in enumerate(tasks) if "toggle_airplane_mode" in "".join(calls_for(task)))
    with served("tau2/telecom", path=path, split="small", **endpoint.options) as (server, env):
        assert "toggle_airplane_mode" not in {tool.name for tool in env.spec.tools}
        toggled, left = play(env, ["Please call toggle_airplane_mode", "Goodbye."], task)
        assert "Airplane Mode is now OFF" in toggled.next_state.observation.text
        assert left.success
        assert_survives_random_actions(server, env, ["Hello.", *calls_for(tasks[task])], task=task)
    assert_passes("tau2/telecom", "junk actions", path=path, split="small", **endpoint.options)


def test_the_judge_is_the_users_and_its_failure_is_no_reward(path, endpoint):
    tasks = tasks_of("retail")
    task = next(n for n, task in enumerate(tasks) if len(task.evaluation_criteria.nl_assertions or ()) == 1)
    with envwire.make("tau2/retail", runtime="inline", **endpoint.options) as env:
        state = play(env, calls_for(tasks[task]), task)[-1].next_state
        for met in (True, False):
            endpoint.verdicts = [met]
            rewards = env.step(state, "Goodbye.").rewards
            assert (rewards.total, rewards.by_name("db").reward, rewards.by_name("nl_assertion").reward) == (
                met,
                1,
                met,
            )
        endpoint.verdicts = []
        with pytest.raises(EnvironmentFailed, match="did not give a verdict on each"):
            env.step(state, "Goodbye.")
        endpoint.answer = lambda *_: (500, "")
        with pytest.raises(Unavailable, match="the simulated user"):
            env.step(state, "Goodbye.")


def test_limits_end_an_episode_without_reward(path, endpoint):
    with envwire.make("tau2/mock", runtime="inline", max_steps=12, **endpoint.options) as env:
        for actions in (["Hello."] * 12, [""] * 10, [call("no_such_tool")] * 10):
            last = play(env, actions)[-1]
            assert (last.truncated, last.success, last.rewards.total) == (True, False, 0)
        roles = [message["role"] for message in env.reset(task=4).observation.messages]
        assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [("tau2/retail", {}, "needs a user"), ("tau2/telecom", {"split": "tiny"}, "unknown split 'tiny'")],
)
def test_wrong_options(path, id, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(id, runtime="inline", solo=True, **options)
