from dataclasses import replace

import pytest

from envwire import EnvironmentFailed, InvalidRequest
from envwire.training import ChatTemplate, Player, Room, Task, dataset
from tests.client.training.chat_models import spelt, tokenizer_for, trained_on
from tests.client.training.environments import peek


@pytest.fixture
def play(client):
    async def play(name, replies, room=Room(), template="qwen2_5", task=3, exported={}, **options):  # noqa: B006, B008
        env, tokenizer, script = client.env(name), tokenizer_for(template), iter(replies)

        async def generate(context, most):
            ids = spelt(tokenizer, next(script))
            return ids, [-0.5] * len(ids)

        task = replace(Task.parse(dataset(env, [task])[0]["task"]), system="Be brief.", **exported)
        return await Player(env, **options).play(task, ChatTemplate(tokenizer), generate, room)

    return play


def text_of(sample):
    return tokenizer_for("qwen2_5").decode(sample.prompt_ids + sample.completion_ids)


async def test_each_turns_reward_is_on_its_last_token(play):
    episode = await play("guess", ["1", "9", "3"])
    (sample,) = episode.samples
    assert trained_on(sample.rewards, sample.mask) == [0, -0.25, 0, -0.25, 0, 1]
    assert (episode.score.total, episode.score.success, episode.ran_out) == (0.5, True, False)
    assert episode.score.signals == {"miss": -0.5, "win": 1.0}
    assert "Be brief.\n\nPlay." in text_of(sample)
    assert text_of(sample).endswith("user\nlower<|im_end|>\n<|im_start|>assistant\n3<|im_end|>")


async def test_an_episode_is_played_only_if_its_task_is_as_it_was(play):
    with pytest.raises(InvalidRequest, match="another version"):
        await play("guess", [], exported={"fingerprint": "other"})
    with pytest.raises(InvalidRequest, match="does not open as it did"):
        await play("guess", [], exported={"digest": "other"})


async def test_dropped_reasoning_gives_a_sample_for_each_turn(play):
    episode = await play("guess", ["<think>low</think>1", "<think>so</think>3"], template="qwen3")
    assert [sum(sample.rewards) for sample in episode.samples] == [-0.25, 1.0]
    assert "low" not in tokenizer_for("qwen3").decode(episode.samples[1].prompt_ids)


async def test_tools_are_listed_called_and_answered(play):
    episode = await play("vault", [peek("a"), "4203"])
    assert episode.score.success
    assert "Look behind a door." in text_of(episode.samples[0])
    assert "<tool_response>\n4203\n</tool_response>" in text_of(episode.samples[0])


@pytest.mark.parametrize("most", [1, 2, 3, 14, 15, 16, 17, 30])
async def test_a_completion_keeps_within_its_room_and_ends_on_a_sampled_token(play, most):
    episode = await play("guess", "11111", Room(completion=most))
    (sample,) = episode.samples
    assert len(sample.completion_ids) <= most
    assert (sample.mask[-1], episode.ran_out) == (1, True)
    assert sum(sample.rewards) == episode.score.total


async def test_max_steps_ends_an_episode(play):
    assert (await play("guess", "11111", max_steps=2)).score.total == -0.5


async def test_a_failed_episode_is_played_again(play):
    assert (await play("guess", ["1", "fail", "3"])).score.total == 1.0
    assert isinstance(await play("guess", ["fail"] * 3), EnvironmentFailed)


@pytest.mark.parametrize("template", ["qwen3_5_think", "gptoss"])
@pytest.mark.parametrize(
    "call",
    ["{", '{"name": 3}', *(f'{{"name": "peek", "arguments": {{"door": {odd}}}}}' for odd in (r'"\ud800"', "NaN"))],
)
async def test_no_call_stops_the_training(play, template, call):
    episode = await play("vault", [f"</think><tool_call>{call}</tool_call>", "</think>1"], template=template)
    assert episode.score.total == 0


async def test_other_errors_are_raised(play):
    with pytest.raises(InvalidRequest, match="the trainer allows 5"):
        await play("guess", "3", Room(prompt=5))
    with pytest.raises(InvalidRequest, match="out of range"):
        await play("guess", "3", task=100)
    with pytest.raises(TypeError):
        await play("guess", [None])  # The model's own error, as it raised it.
