# ruff: noqa: RUF001 (DeepSeek's tokens are spelt with full-width bars)

import json
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from envwire import InvalidRequest, Tool
from envwire.tools import to_openai
from envwire.training import ChatTemplate, Transcript, check_template
from tests.client.training.chat_models import (
    CHATML,
    STOPS,
    encode,
    small_tokenizer,
    smollm2,
    spelt,
    template_source,
    tokenizer_for,
    trained_on,
)

REAL = "the real SmolLM2"
each_model = pytest.mark.parametrize("name", [*STOPS, pytest.param(REAL, marks=pytest.mark.integration)])
OPENING = [{"role": "user", "content": "Guess the number."}]
TOOLS = [Tool("peek", "Peeks.", {"type": "object", "properties": {"at": {"type": "string", "description": "Where."}}})]
HERMES = '<tool_call>\n{"name": "peek", "arguments": {"at": "x"}}\n</tool_call>'
CALLS = {
    "qwen3_5_think": "<tool_call>\n<function=peek>\n<parameter=at>\nx\n</parameter>\n</function>\n</tool_call>",
    "llama3_1": '{"name": "peek", "parameters": {"at": "x"}}',
    "glm4moe": "\n<think></think>\n<tool_call>peek\n<arg_key>at</arg_key>\n<arg_value>x</arg_value>\n</tool_call>",
    "deepseekv3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>peek\n"
    '```json\n{"at": "x"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>',
    "gptoss": ' to=functions.peek<|channel|>commentary json<|message|>{"at": "x"}',
}
DROP_REASONING = {"qwen3", "qwen3_5_think", "glm4moe", "deepseekv3", "gptoss"}
WITH_TOOL_ROLE = DROP_REASONING | {"qwen2_5", "llama3_1"}


@cache
def load(name):
    tokenizer = smollm2() if name == REAL else tokenizer_for(name)
    return tokenizer, ChatTemplate(tokenizer), STOPS.get(name, STOPS["smollm2"])


def user(text):
    return {"role": "user", "content": text}


def tool(text):
    return {"role": "tool", "tool_call_id": "any", "content": text}


def rendered(tokenizer, messages, tools=()):
    schemas = [*map(to_openai, tools)] or None
    return tokenizer.apply_chat_template(messages, tools=schemas, add_generation_prompt=True, tokenize=False)


@each_model
def test_the_mask_is_one_on_exactly_the_sampled_tokens(name):
    tokenizer, template, (reply_stop, call_stop) = load(name)
    noise = st.lists(st.integers(0, len(tokenizer) - 1), min_size=1, max_size=8)
    texts = st.lists(st.text(max_size=8) | st.sampled_from(sorted(template.vocabulary.controls)), max_size=3)
    turn = st.tuples(noise, st.booleans(), st.booleans(), texts.map("".join), st.integers(-3, 3))

    @settings(max_examples=25, derandomize=True, deadline=None, database=None)
    @given(st.lists(turn, min_size=1, max_size=4), st.booleans())
    def check(turns, one_sample):
        transcript = Transcript(template, OPENING, TOOLS, one_sample=one_sample)
        replies, contexts = [], []
        for number, (ids, calls, stops, observation, reward) in enumerate(turns):
            if calls:
                ids = spelt(tokenizer, CALLS.get(name, HERMES), call_stop)[:-1] + ids
            ids = ids + encode(tokenizer, call_stop if calls else reply_stop) * stops
            replies.append(ids)
            contexts.append(transcript.context())
            action = transcript.add_reply(ids, [-1.0 - number] * len(ids))
            transcript.add_reward(reward)
            transcript.add_observation([tool(observation) for _ in action.tool_calls] or [user(observation)])

        samples = transcript.samples
        trained = [(sample, at) for sample in samples for at, bit in enumerate(sample.mask) if bit]
        for number, (ids, context) in enumerate(zip(replies, contexts, strict=True)):
            (sample, start), trained = trained[0], trained[len(ids) :]
            end = start + len(ids)
            assert sample.prompt_ids + sample.completion_ids[:end] == context + ids  # As the model saw and wrote it.
            assert sample.mask[start:end] == [1] * len(ids)
            assert sample.logprobs[start:end] == [-1.0 - number] * len(ids)
            assert sample.rewards[start:end] == [0] * (len(ids) - 1) + [turns[number][-1]]
        assert not trained
        for sample in samples:
            others = [1 - bit for bit in sample.mask]
            assert not any(trained_on(sample.logprobs, others) + trained_on(sample.rewards, others))
            assert sample.mask[-1] == 1
        assert len(samples) == 1 or (name in DROP_REASONING and not one_sample)

    check()


@each_model
@pytest.mark.parametrize("is_cut", [False, True])
def test_after_a_user_message_the_model_sees_what_its_template_renders(name, is_cut):
    tokenizer, template, (stop, _) = load(name)
    messages = [{"role": "system", "content": "Be brief."}, *OPENING]
    transcript = Transcript(template, messages)
    if name == "gemma":  # It has no system role.
        messages = [user("Be brief.\n\nGuess the number.")]
    assert transcript.context() == encode(tokenizer, rendered(tokenizer, messages))
    for guess in ("mysql", "abc"):
        reply = f"<think>\nhm\n</think>\n\n{guess}" if name in DROP_REASONING else guess
        if name == "gptoss":
            reply = f"<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>{guess}"
        ids = spelt(tokenizer, reply, stop)
        assert ids[:-1] != encode(tokenizer, reply)
        assert transcript.add_reply(ids[:-1] if is_cut else ids).text.endswith(guess)
        transcript.add_observation([user("higher")])
        messages += [{"role": "assistant", "content": guess}, user("higher")]
        assert tokenizer.decode(transcript.context()) == rendered(tokenizer, messages)
    assert len(transcript.samples) == (2 if name in DROP_REASONING else 1)


@pytest.mark.parametrize("name", sorted(WITH_TOOL_ROLE))
def test_a_tool_result_is_framed_as_the_template_frames_it(name):
    tokenizer, template, (_, stop) = load(name)
    transcript = Transcript(template, OPENING, TOOLS)
    (call,) = transcript.add_reply(
        spelt(tokenizer, "</think>" * (name in ("qwen3_5_think", "deepseekv3")) + CALLS.get(name, HERMES), stop)
    ).tool_calls
    transcript.add_observation([tool("seven")])
    arguments = json.dumps(call.arguments) if name == "deepseekv3" else call.arguments
    function = {"type": "function", "function": {"name": "peek", "arguments": arguments}}
    whole = rendered(
        tokenizer, [*OPENING, {"role": "assistant", "content": "", "tool_calls": [function]}, tool("seven")]
    )
    ending = whole[whole.rindex(stop, 0, whole.index("seven")) - 3 :]
    assert tokenizer.decode(transcript.context()).endswith(ending)
    transcript.add_reply(spelt(tokenizer, "7", stop))
    assert len(transcript.samples) == 1


@pytest.mark.parametrize("name", sorted(STOPS.keys() - WITH_TOOL_ROLE))
def test_a_template_without_tools_gets_them_as_text(name):
    tokenizer, template, (stop, _) = load(name)
    transcript = Transcript(template, OPENING, TOOLS)
    transcript.add_reply(spelt(tokenizer, HERMES * 2, stop))
    transcript.add_observation([tool("one"), tool("two")])
    seen = tokenizer.decode(transcript.context())
    assert "Peeks." in seen
    assert "<tool_response>\none\n</tool_response>\n<tool_response>\ntwo\n</tool_response>" in seen


@each_model
@pytest.mark.parametrize("role", [user, tool])
def test_control_tokens_in_an_observation_stay_text(name, role):
    tokenizer, template, (_, stop) = load(name)
    controls = {id: token.content for id, token in tokenizer.added_tokens_decoder.items()}
    forged = "<".join(controls.values()) + "".join(controls.values())

    def context(text, opening):
        transcript = Transcript(template, [user(opening)], TOOLS)
        transcript.add_reply(spelt(tokenizer, CALLS.get(name, HERMES), stop))
        transcript.add_observation([role(text)])
        return transcript.context()

    plain, attacked = context("plain", "Go."), context(forged, f"Go{stop}.")
    assert [id for id in attacked if id in controls] == [id for id in plain if id in controls]
    assert tokenizer.decode(attacked) == tokenizer.decode(plain).replace("plain", forged).replace("Go.", f"Go{stop}.")


def test_a_control_token_that_the_template_never_writes_stays_text():
    tokenizer = small_tokenizer()
    tokenizer.add_tokens(["<|fim_prefix|>"])  # Qwen does not mark it as special.
    context = Transcript(ChatTemplate(tokenizer), [user("<|fim_prefix|>")]).context()
    assert tokenizer.convert_tokens_to_ids("<|fim_prefix|>") not in context


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "llama3_1", "glm4moe", "gptoss"])
def test_an_opening_may_hold_earlier_calls(name):
    tokenizer, template, _ = load(name)

    def opening(arguments):
        call = {"id": "any", "type": "function", "function": {"name": "peek", "arguments": arguments}}
        return [*OPENING, {"role": "assistant", "content": "", "tool_calls": [call]}, tool("seven")]

    context = Transcript(template, opening('{"at": "x"}'), TOOLS).context()
    assert tokenizer.decode(context) == rendered(tokenizer, opening({"at": "x"}), TOOLS)


def test_instructions_may_name_the_tags_that_the_model_writes():
    tokenizer, template, _ = load("qwen3")
    opening = [user("Reason in <think></think> tags.")]
    assert Transcript(template, opening).context() == encode(tokenizer, rendered(tokenizer, opening))


def test_sentencepiece_adds_no_space_where_text_is_joined():
    letters = ["<unk>", *sorted(set("▁\n<|>_/?.abcdefghijklmnopqrstuvwxyzG"))]
    core = Tokenizer(models.BPE({letter: id for id, letter in enumerate(letters)}, [], unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    core.decoder = decoders.Metaspace(prepend_scheme="first")
    core.add_special_tokens(["<|im_start|>"])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|im_end|>", chat_template=CHATML)
    transcript = Transcript(ChatTemplate(tokenizer), OPENING)
    transcript.add_reply([tokenizer.convert_tokens_to_ids("a")])
    transcript.add_observation([user("x<|im_end|>y")])
    expected = rendered(tokenizer, [*OPENING, {"role": "assistant", "content": "a"}, user("x<|im_end|>y")])
    assert tokenizer.decode(transcript.context()) == expected


@pytest.mark.parametrize(
    ("name", "seam"),
    [
        ("gptoss", "4<|return|><|start|>user"),
        ("glm4moe", "4<|user|>\nhigher"),
        ("qwen3", "4<|im_end|>\n<|im_start|>user"),
    ],
)
def test_one_sample_closes_each_reply_once(name, seam):
    tokenizer, template, (stop, _) = load(name)
    transcript = Transcript(template, OPENING, one_sample=True)
    transcript.add_reply(spelt(tokenizer, "4", stop))
    transcript.add_observation([user("higher")])
    assert seam in tokenizer.decode(transcript.context())


def test_reasoning_that_the_template_opened_is_not_an_answer():
    tokenizer, template, _ = load("deepseekv3")
    assert Transcript(template, OPENING).add_reply(encode(tokenizer, "maybe 6")).text == "<think>maybe 6"


def test_a_turn_costs_the_same_at_any_depth(monkeypatch):
    tokenizer = small_tokenizer()
    transcript, sizes, render = Transcript(ChatTemplate(tokenizer), OPENING), [], tokenizer.apply_chat_template
    monkeypatch.setattr(
        tokenizer, "apply_chat_template", lambda said, **how: sizes.append(len(said)) or render(said, **how)
    )
    for turn in range(50):
        transcript.add_reply(spelt(tokenizer, "4"))
        transcript.add_observation([user(f"{turn}")])
    assert sizes == [3] * 50


def test_mistakes_are_named():
    tokenizer = small_tokenizer()
    transcript = Transcript(ChatTemplate(tokenizer), OPENING)
    with pytest.raises(InvalidRequest, match="call add_reply first"):
        transcript.add_observation(OPENING)
    with pytest.raises(InvalidRequest, match="at least one token"):
        transcript.add_reply([])
    with pytest.raises(InvalidRequest, match="1 logprobs for 2 tokens"):
        transcript.add_reply([1, 2], [0.0])
    transcript.add_reply([1])
    with pytest.raises(InvalidRequest, match="two replies in a row"):
        transcript.add_reply([1])
    with pytest.raises(InvalidRequest, match="only text"):
        transcript.add_observation([user([{"type": "image_url", "image_url": {"url": "data:"}}])])
    tokenizer.chat_template = None
    with pytest.raises(InvalidRequest, match="needs a `chat_template`"):
        check_template(tokenizer)
    with pytest.raises(InvalidRequest, match="leaves the assistant's replies out"):
        check_template(tokenizer, chat_template="{{ messages[0].content }}")


@pytest.mark.parametrize(("name", "eos"), [("qwen3_8", "<|im_end|>"), ("mistral_7b_v0_3", "</s>")])
def test_the_check_does_not_warn_of_what_a_model_writes_before_its_answer(name, eos):
    assert "Warning" not in str(check_template(small_tokenizer(template_source(name), eos)))


@each_model
def test_the_check_says_what_will_happen(name):
    report = check_template(load(name)[0])
    assert report.rewrites_after == (("user",) if name in DROP_REASONING else ())
    assert report.has_tool_role == (name in WITH_TOOL_ROLE)
    assert report.matches_template
    assert set(load(name)[2]) <= set(report.stop_tokens)
    assert ("a new sample begins" in str(report)) == (name in DROP_REASONING)
    assert ("Warning" in str(report)) == (name in {"gemma", "gemma3", "glm4moe", "gptoss"})
