"""WebShop itself, with its first 100 products. Run these in a Python that has what it needs."""

import random
import sys

import pytest

import envwire
from envwire import InvalidRequest
from tests.adapters.worlds.support import assert_passes, play, upstream
from tests.endurance import assert_episodes_leave_nothing, assert_survives_random_actions, served
from tests.oracle import Turn, assert_same_as_library

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def options():
    return {"path": upstream("ENVWIRE_TEST_WEBSHOP", "a checkout of princeton-nlp/WebShop"), "num_products": 100}


@pytest.fixture(scope="module")
def shop(options):
    with served("webshop/text", **options) as both:
        yield both


@pytest.fixture(scope="module")
def library(options):
    sys.path.append(options["path"])
    from web_agent_site.envs import WebAgentTextEnv

    random.seed(0)
    return WebAgentTextEnv(observation_mode="text", num_products=100)


def solution(goal):
    clicks = [goal["asin"], *goal["goal_options"].values(), "buy now"]
    return [f"search[{goal['name']}]", *(f"click[{click}]" for click in clicks)]


def test_it_plays_as_the_library_does(shop, library):
    def directly(task, seed):
        turn = Turn(library.reset(session=task)[0])
        while True:
            turn = Turn(*library.step((yield turn))[:3])

    def browse(chance, visit):
        offered = library.get_available_actions()
        if offered["has_search_bar"]:
            return solution(library.server.goals[visit.start[0]])[0]
        return f"click[{chance.choice([*offered['clickables'], 'buy now', 'buy now'])}]"

    def page(observation):
        return observation.text.rpartition("</answer>.\n\n")[2]

    visits = assert_same_as_library(shop[1], directly, browse, episodes=12, steps=8, observed=page)
    assert any(0 < visit.turns[-1].reward < 1 for visit in visits)
    assert "snapshot" not in shop[0].log()


def test_the_right_product_wins_and_the_parts_explain_a_wrong_one(shop, library):
    task, goal = next((task, goal) for task, goal in enumerate(library.server.goals) if goal["goal_options"])
    search, product, *_, buy = actions = solution(goal)
    won, hasty = play(shop[1], actions, task)[-1], play(shop[1], [search, product, buy], task)[-1]
    assert (won.rewards.total, won.terminated, won.success) == (1, True, True)
    parts = {signal.name: signal.reward for signal in hasty.rewards.signals}
    assert parts == {"reward": hasty.rewards.total, "type": 1, "attributes": 1, "options": 0, "price": 1}
    assert 0 < hasty.rewards.total < 1
    assert hasty.success is False


@pytest.mark.parametrize("view", ["html", "text_rich"])
def test_the_other_views_win_from_a_snapshot_and_keep_the_goal_hidden(options, library, view):
    task, goal = next((task, goal) for task, goal in enumerate(library.server.goals) if goal["goal_options"])
    *browsing, buy = solution(goal)
    with envwire.make(f"webshop/{view}", runtime="inline", **options) as env:
        state = play(env, browsing, task)[-1].next_state
        env.checkpoint(state)
        first, second = env.step(state, buy), env.step(state, buy)
        hasty = play(env, [*browsing[:2], buy], task)[-1]
    assert (first.success, second.success) == (True, True)
    assert first.next_state.observation.text == second.next_state.observation.text
    assert not any(option in hasty.next_state.observation.text for option in goal["goal_options"].values())


@pytest.mark.parametrize("words", ["<r>", "<R>", "<a> foo", "<c>", "<q> x", "a b " * 2000, "世 " * 490, "\0", " "])
def test_any_search_is_an_ordinary_one(shop, words):
    first, second = (play(shop[1], [f"search[{words}]"], seed=seed)[0] for seed in range(2))
    assert first.next_state.observation.text == second.next_state.observation.text


def test_endurance(shop, library):
    actions = solution(library.server.goals[0])
    assert_survives_random_actions(*shop, [*actions, "click[next >]", "click[< prev]", "click[description]"])
    assert_episodes_leave_nothing(*shop, [*actions[:2], actions[-1]], megabytes=100)  # Java collects late.


def test_check(options):
    assert_passes("webshop/text", "purity", "replay", "snapshots", "junk actions", "reference answer", **options)


def test_a_missing_index_is_named(options):
    with pytest.raises(InvalidRequest, match="indexes_100k has no search index"):
        envwire.make("webshop/text", runtime="inline", **options | {"num_products": 100_000})
