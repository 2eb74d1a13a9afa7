import asyncio
import functools
import pickle
import threading
from dataclasses import replace
from pathlib import Path

import pandas
import pytest

import envwire
from envwire import EnvironmentFailed, InvalidRequest, Unavailable
from envwire.training import Score, Scorer, Task, dataset, openrlhf, trl, verl
from envwire.training.trl.environments import finish
from tests.client.training.chat_models import encode, tokenizer_for
from tests.client.training.environments import MUSINGS, id_of
from tests.support import sample, serve

RIGHT = Score(1.5, {"correct": 1.0, "format": 1.0, "length": 4.0}, {"correct": 1.0, "format": 0.5, "length": 0.0})


def reference(env, task, seed=0):
    return Task(env.spec.name, env.spec.fingerprint, task, seed).reference


@pytest.fixture(scope="module")
def sums(client):
    return client.env("sums")


def test_every_row_has_every_signal_and_its_own_seed(sums):
    scores = Scorer(sums).score(
        [reference(sums, 1), reference(sums, 1, seed=5), reference(sums, 1)], ["7001", "7006", "no"]
    )
    assert scores[:2] == [RIGHT, RIGHT]
    assert scores[2].signals == {"correct": 0.0, "format": 0.0, "length": 2.0}


def test_score_many_takes_a_seed(sums):
    plain, seeded, too_long = sums.score_many([(1, "7001"), (1, "7006", 5), (1, "7006", 5, 0)])
    assert (plain.total, seeded.total, type(too_long)) == (1.5, 1.5, InvalidRequest)
    assert isinstance(sums.reset_many([(1, 2, 3)])[0], InvalidRequest)


async def test_an_async_env_and_an_address_score_alike(address, sums):
    async with envwire.AsyncClient(address) as client:
        for scorer in (Scorer(await client.env("sums")), pickle.loads(pickle.dumps(Scorer([address])))):
            (score,) = await scorer.score_async([reference(sums, 1)], ["7001"])
            assert score.weighted == RIGHT.weighted


def test_a_failure_is_retried_and_is_never_a_zero(sums, tmp_path):
    flaky, failed, right = Scorer(sums).score([reference(sums, 1)] * 3, [f"flaky:{tmp_path}/seen", "fail", "7001"])
    assert (type(flaky), type(failed), right) == (Score, EnvironmentFailed, RIGHT)


def test_a_data_set_follows_its_environment_to_another_name(address):
    with envwire.make(id_of("Sums"), runtime="inline") as local:
        assert Scorer(address).score([reference(local, 1)], ["7001"])[0].total == 1.5
        assert Scorer(local).score([reference(local, 1)], ["7001"]) == [RIGHT]


def test_a_data_set_of_another_version_is_refused_though_this_task_opens_alike(sums):
    with envwire.make(id_of("Sums"), runtime="inline", distinct=5) as other:
        rows = dataset(other, [1])
    assert rows[0]["prompt"][-1]["content"] == dataset(sums, [1])[0]["prompt"][-1]["content"]
    with pytest.raises(InvalidRequest, match=r"another version of .*Sums.* Make the data set again"):
        Scorer(sums).score(rows["task"], ["7001"])


def test_a_changed_question_is_refused_where_the_fingerprint_misses_it(tmp_path):
    (path := tmp_path / "question").write_text("Why?")
    with envwire.make(id_of("Reads"), runtime="inline", path=str(path)) as env:
        tasks = dataset(env)["task"]
        assert Scorer(env).score(tasks, ["So."])[0].total == 1
        path.write_text("How?")
        with pytest.raises(InvalidRequest, match="does not open as it did"):
            Scorer(env).score(tasks, ["So."])
        path.unlink()
        assert isinstance(Scorer(env).score(tasks, ["So."])[0], EnvironmentFailed)


@pytest.mark.parametrize("branching", ["replay", "none"])
def test_checking_an_opening_takes_no_reset_of_its_own(branching, tmp_path):
    options = {"branching": branching, "length": 1, "journal": str(journal := tmp_path / "journal")}
    with envwire.make(sample("Walk"), runtime="inline", **options) as env:
        tasks = [*dataset(env, 2)["task"]] * 2
        journal.write_text("")
        assert {type(score) for score in Scorer(env).score(tasks, ["a"] * 4)} == {Score}
        assert journal.read_text().splitlines() == ["reset", "step a", "close"] * 4


def test_a_data_set_outlasts_new_weights_and_signals(sums):
    signals = {"format": {"weight": 2}, "size": {"function": "tests.client.training.environments:length"}}
    with envwire.make(id_of("Sums"), runtime="inline", signals=signals) as changed:
        (score,) = Scorer(changed).score(dataset(sums, [1])["task"], ["7001"])
    assert score.weighted == {"correct": 1.0, "format": 2.0, "length": 0.0, "size": 0.04}


def test_among_environments_with_the_same_tasks_the_name_or_the_signals_decide():
    catalogue = "".join(
        f'envs.{name} = {{ id = "{id_of("Sums")}", signals.format.weight = {weight} }}\n'
        for name, weight in (("light", 1), ("heavy", 9))
    )
    with serve(catalogue=catalogue, workers=1) as server, envwire.Client(server.address) as client:
        heavy = Task.parse(reference(client.env("heavy"), 1))
        tasks = [replace(heavy, env="light").reference, replace(heavy, env="renamed").reference]
        assert [score.total for score in Scorer(server.address).score(tasks, ["7001"] * 2)] == [2, 10]
        plain = replace(heavy, env="renamed", fingerprint=heavy.fingerprint.partition("+")[0])
        with pytest.raises(InvalidRequest, match="'light', 'heavy' all have the tasks of 'renamed'"):
            Scorer(server.address).score([plain.reference], ["7001"])


def test_shuffled_columns_of_pandas_keep_their_pairs(sums):
    rows = pandas.DataFrame({"task": dataset(sums, 3)["task"], "response": ["7000", "7001", "7002"]})[::-1]
    assert Scorer(sums).score(rows["task"], rows["response"]) == [RIGHT] * 3


def test_an_outage_is_never_a_zero(sums, tmp_path):
    unreachable = envwire.Env(envwire.Client(f"unix:{tmp_path}/gone", retry_seconds=0.1), sums.spec)
    tasks = [reference(sums, 1)]
    assert isinstance(Scorer(unreachable).score(tasks, ["7001"])[0], Unavailable)
    assert [function(completions=["7001"], task=tasks) for function in trl.reward_funcs(unreachable)] == [[None]] * 3


async def test_samples_sit_out_an_outage_together_and_then_go_on(address, sums, monkeypatch):
    attempts, is_over = [], threading.Event()

    def refuse(client):
        attempts.append(client)
        is_over.wait(60)
        raise Unavailable("down")

    scorer, tasks = Scorer(address), [reference(sums, 1)]
    with monkeypatch.context() as patch:
        patch.setattr(envwire.Client, "environments", refuse)
        batch = asyncio.gather(*(scorer.score_async(tasks, ["7001"]) for _ in range(100)))
        await asyncio.sleep(0)
        is_over.set()
        assert {type(outcome) for (outcome,) in await batch} == {Unavailable}
    assert len(attempts) == 1
    for each in (scorer, pickle.loads(pickle.dumps(scorer))):
        assert (await each.score_async(tasks, ["7001"]))[0].total == 1.5


@pytest.mark.integration
def test_a_server_that_comes_back_with_other_data_is_refused():
    catalogue = f'envs.sums.id = "{id_of("Sums")}"\n'
    with serve(catalogue=catalogue, workers=1) as server, envwire.Client(server.address) as client:
        env = client.env("sums")
        server.kill()
        Path(server.arguments[-1].removeprefix("--config=")).write_text(f"{catalogue}envs.sums.options.offset = 1")
        server.start()
        with pytest.raises(InvalidRequest, match="another version"):
            Scorer(env).score([reference(env, 1)], ["7001"])


@pytest.mark.parametrize("wrong", ["18", "{}", '{"envwire": 1}', "[]", None, {"task": 1}])
def test_what_is_no_reference_is_refused(sums, wrong):
    with pytest.raises(InvalidRequest, match="is no task reference"):
        Scorer(sums).score([wrong], ["18"])


def test_mistakes_in_the_set_up_stop_the_training(client, sums):
    with pytest.raises(InvalidRequest, match="1 responses for 0 tasks"):
        Scorer(sums).score([], ["a"])
    guess = client.env("guess")
    with pytest.raises(InvalidRequest, match="episode"):
        Scorer(guess).score([reference(guess, 1)], ["2"])


def test_trls_functions_share_one_request_and_add_up_to_the_total(sums, monkeypatch):
    batches, score = [], Scorer.score
    monkeypatch.setattr(Scorer, "score", lambda *arguments: batches.append(1) or score(*arguments))
    functions, logged = pickle.loads(pickle.dumps(trl.reward_funcs(sums))), {}
    completions = [[{"role": "assistant", "content": text}] for text in ("7001", "12", "fail", "no")]
    columns = {"completions": completions, "task": [reference(sums, 1)] * 4, "log_metric": logged.__setitem__}
    assert {function.__name__: function(prompts=[], **columns) for function in functions} == {
        "correct": [1.0, 0.0, None, 0.0],
        "format": [0.5, 0.5, None, 0.0],
        "length": [0.0, 0.0, None, 0.0],
    }
    assert len(batches) == 1
    assert (logged["envwire/failed"], logged["envwire/length"]) == (0.25, pytest.approx(8 / 3))
    completions[0][0]["content"] = "1"
    assert functions[0](**columns)[0] == 0.0


def test_trl_loses_no_undeclared_reward(sums):
    with pytest.raises(InvalidRequest, match="pays 'tip'"):
        trl.reward_funcs(sums)[0](completions=["tip"], task=[reference(sums, 1)])


def test_trl_does_not_train_without_the_tools(client):
    vault = client.env("vault")
    with pytest.raises(InvalidRequest, match="was not shown the tools"):
        trl.reward_funcs(vault)[0](completions=["4201"], task=[reference(vault, 1)])


async def test_trls_tools_lose_nothing_of_an_observation():
    tokenizer = tokenizer_for("qwen2_5")
    with envwire.make(id_of("Room"), runtime="inline") as env:
        room = trl.environment_factory(env, tokenizer)()
        assert tokenizer.eos_token_id not in encode(tokenizer, room.look.__doc__)
        room.reset(task=reference(env, 0))
        assert await room.look() == "A lamp.\n\nIt gets dark."
        await room.look(closely=True)
        with pytest.raises(InvalidRequest, match="only text"):
            await finish([room], ["Done."])


async def test_verl_gets_the_same_keys_from_every_environment(address, client, sums):
    rows = [(reference(sums, 1), "7001"), (reference(client.env("vault"), 1), "4201")]
    compute_score = functools.partial(verl.compute_score, address=address, opens_reasoning=False)
    first, second = await asyncio.gather(*(compute_score("", text, task) for task, text in rows))
    assert (first["score"], second["score"]) == (1.5, 1.0)
    assert first.keys() == second.keys()
    with pytest.raises(EnvironmentFailed):
        await compute_score("", "fail", rows[0][0])
    with pytest.raises(InvalidRequest, match=r"reward_kwargs\.address"):
        await verl.compute_score("", "7001", rows[0][0])


async def test_verls_function_is_told_that_the_template_opens_reasoning(address, client):
    task, replies = reference(client.env("muses"), 1), MUSINGS["qwen3_5_think"]
    scores = [await verl.compute_score("", text, task, address=address, opens_reasoning=True) for text in replies]
    assert [score["score"] for score in scores] == [0, 1]
    for unclear in ({}, {"opens_reasoning": "false"}):
        with pytest.raises(InvalidRequest, match="opens_reasoning=true or false"):
            await verl.compute_score("", replies[0], task, address=address, **unclear)


@pytest.mark.parametrize("template", MUSINGS)
def test_openrlhf_takes_no_reasoning_for_an_answer(client, template):
    env, messages = client.env("muses"), [{"role": "user", "content": "?"}]
    prompt = tokenizer_for(template).apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    rewards = [
        openrlhf.reward_function(env)([prompt + text], [prompt], [reference(env, 1)]) for text in MUSINGS[template]
    ]
    assert [reward["rewards"] for reward in rewards] == [0, 1]


def test_trl_takes_no_reasoning_for_an_answer_after_a_prompt_of_plain_text(client):
    env = client.env("muses")
    columns = {"prompts": ["Sum?<think>\n"] * 2, "task": [reference(env, 1)] * 2}
    assert trl.reward_funcs(env)[0](completions=MUSINGS["qwen3_5_think"], **columns) == [0, 1]


@pytest.mark.parametrize("end", ["", "<|im_end|>", "<end_of_turn>\n"])
def test_openrlhf_grades_only_the_response(sums, end):
    reward_func, label = openrlhf.reward_function(sums), reference(sums, 1)
    assert reward_func([f"é 1 + 7000?7001{end}"], ["e\u0301 1 + 7000?"], [label])["rewards"] == 1.5
    assert reward_func([f"<s> 1 + 7000?</s> \n7001{end}"], ["<s>1 + 7000?</s>\n"], [label])["rewards"] == 1.5
    with pytest.raises(InvalidRequest, match="max_len"):
        reward_func(["7000?7001"], ["1 + 7000?"], [label])
