"""Converts between the vocabulary and the protocol's messages, for client and server alike."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from envwire import errors
from envwire.conversation import Action, Image, Observation, Tool, ToolCall, ToolResult
from envwire.signals import RewardType, Signal, SignalBundle
from envwire.state import EnvironmentSpec, Facts, State, StepResult
from envwire.v1 import envwire_pb2 as pb

SERVICE = "envwire.v1.EnvironmentService"
ENDED = pb.REPLY_FLAG_TERMINATED | pb.REPLY_FLAG_TRUNCATED

_ERROR_KINDS: dict[type, pb.ErrorKind.ValueType] = {
    errors.InvalidRequest: pb.ERROR_KIND_INVALID_REQUEST,
    errors.InvalidState: pb.ERROR_KIND_INVALID_STATE,
    errors.StateLost: pb.ERROR_KIND_STATE_LOST,
    errors.EnvironmentFailed: pb.ERROR_KIND_ENVIRONMENT_FAILED,
    errors.StepTimeout: pb.ERROR_KIND_STEP_TIMEOUT,
    errors.WorkerCrashed: pb.ERROR_KIND_WORKER_CRASHED,
    errors.Unavailable: pb.ERROR_KIND_UNAVAILABLE,
    errors.Unauthenticated: pb.ERROR_KIND_UNAUTHENTICATED,
    errors.HistoryNeeded: pb.ERROR_KIND_HISTORY_NEEDED,
}
_ERROR_TYPES = {kind: error_type for error_type, kind in _ERROR_KINDS.items()}
_REWARD_TYPES = {pb.RewardType.Value(f"REWARD_TYPE_{member.name}"): member for member in RewardType}
_ERROR_CHARACTERS = 4000
_REMEMBERED_REWARD_BYTES = 512
# What every step makes is filled in by hand, which leaves out the fields that keep their defaults.
_new, _set = object.__new__, object.__setattr__


def valid_text(text: str) -> str:
    """The text with U+FFFD in place of each lone surrogate, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def write_json(value: Mapping[str, Any]) -> str:
    return _encode_json(value) if value else ""


def read_json(text: str) -> Any:
    return json.loads(text) if text else {}


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not a JSON value")


_encode_json = json.JSONEncoder(separators=(",", ":"), default=_jsonable).encode


def write_error(error: errors.EnvwireError) -> pb.Error:
    kinds = (_ERROR_KINDS[base] for base in type(error).__mro__ if base in _ERROR_KINDS)
    message = valid_text(str(error)[:_ERROR_CHARACTERS])
    return pb.Error(kind=next(kinds, pb.ERROR_KIND_ENVIRONMENT_FAILED), message=message)


def read_error(message: pb.Error) -> errors.EnvwireError:
    error: errors.EnvwireError = _ERROR_TYPES.get(message.kind, errors.EnvwireError)(message.message)
    return error


def write_action(action: str | Action) -> pb.Action:
    if isinstance(action, str):
        return pb.Action(text=valid_text(action))
    return pb.Action(text=valid_text(action.text), tool_calls=map(_write_tool_call, action.tool_calls))


def read_action(text: str, tool_calls: Sequence[pb.ToolCall] = ()) -> Action:
    if tool_calls:
        return Action(text, tuple(map(_read_tool_call, tool_calls)))
    action = _new(Action)
    _set(action, "text", text)
    return action


def _write_tool_call(call: ToolCall) -> pb.ToolCall:
    return pb.ToolCall(
        id=valid_text(call.id),
        name=valid_text(call.name),
        arguments_json=_encode_json(call.arguments),
        error=call.error and valid_text(call.error),
    )


def _read_tool_call(message: pb.ToolCall) -> ToolCall:
    try:
        arguments = read_json(message.arguments_json)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):  # The policy's mistake, so a result and not a failure.
        return ToolCall(message.id, message.name, {}, message.error or "the arguments are not a JSON object")
    return ToolCall(message.id, message.name, arguments, message.error if message.HasField("error") else None)


def write_observation(observation: Observation) -> tuple[str, bytes]:
    """Its text, and the rest of it as a reply's details."""
    repeats_tools = observation.previous is not None and observation.tools == observation.previous.tools
    tools = () if repeats_tools else observation.tools
    if not (tools or observation.said or observation.images or observation.tool_results):
        return valid_text(observation.text), b""
    details = pb.ReplyDetails()
    rest = details.observation
    rest.messages_json.extend(observation.said)
    rest.tools.extend(map(_write_tool, tools))
    for image in observation.images:
        rest.images.add(data=image.data, media_type=image.media_type)
    for result in observation.tool_results:
        rest.tool_results.add(
            call_id=valid_text(result.call_id),
            name=valid_text(result.name),
            content=valid_text(result.content),
            is_error=result.is_error,
        )
    return valid_text(observation.text), details.SerializeToString()


def read_observation(
    text: str, details: bytes, previous: Observation | None = None, action: str | Action | None = None
) -> Observation:
    """The observation that `action` led to from `previous`, or an episode's first."""
    observation = _new(Observation)
    _set(observation, "text", text)
    _set(observation, "prompt", text if previous is None else previous.prompt)
    if previous is not None:
        _set(observation, "previous", previous)
        _set(observation, "action", action)
        _set(observation, "depth", previous.depth + 1)
        if previous.tools:
            _set(observation, "tools", previous.tools)
    if details:
        rest = pb.ReplyDetails.FromString(details).observation
        results = (ToolResult(r.call_id, r.name, r.content, r.is_error) for r in rest.tool_results)
        _set(observation, "said", tuple(rest.messages_json))
        _set(observation, "images", tuple(Image(image.data, image.media_type) for image in rest.images))
        _set(observation, "tools", tuple(map(_read_tool, rest.tools)) or observation.tools)
        _set(observation, "tool_results", tuple(results))
    return observation


def _write_tool(tool: Tool) -> pb.Tool:
    return pb.Tool(name=tool.name, description=tool.description, parameters_json=write_json(tool.parameters))


def _read_tool(message: pb.Tool) -> Tool:
    return Tool(message.name, message.description, read_json(message.parameters_json))


def write_rewards(rewards: SignalBundle) -> bytes:
    """A serialised SignalBundle. Those of several signals join by concatenation."""
    encoded = b""
    for signal in rewards.signals:
        reward = None if signal.reward is None else float(signal.reward)
        encode = _remembered_signal if signal.feedback is None else _encode_signal
        encoded += encode(signal.name, signal.reward_type._name_, reward, float(signal.weight), signal.feedback)
    return encoded


def _encode_signal(name: str, reward_type: str, reward: float | None, weight: float, feedback: str | None) -> bytes:
    if not math.isfinite(weight * (1.0 if reward is None else reward)):
        raise errors.EnvironmentFailed(f"the reward or weight of signal {name!r} is not finite")
    # Adding 0.0 turns -0.0 into 0.0, which the cache cannot tell apart, and a replay would.
    signal = pb.Signal(
        name=name,
        reward_type=pb.RewardType.Value(f"REWARD_TYPE_{reward_type}"),
        reward=None if reward is None else reward + 0.0,
        weight=weight + 0.0,
        feedback=feedback and valid_text(feedback),
    )
    return pb.SignalBundle(signals=[signal]).SerializeToString()


def read_rewards(encoded: bytes) -> SignalBundle:
    return (_remembered_rewards if len(encoded) <= _REMEMBERED_REWARD_BYTES else _decode_rewards)(encoded)


def _decode_rewards(encoded: bytes) -> SignalBundle:
    return SignalBundle(
        Signal(
            signal.name,
            _REWARD_TYPES[signal.reward_type],
            signal.reward if signal.HasField("reward") else None,
            signal.weight,
            signal.feedback if signal.HasField("feedback") else None,
        )
        for signal in pb.SignalBundle.FromString(encoded).signals
    )


# Most environments give a few signals over and over.
_remembered_signal = functools.lru_cache(maxsize=1024)(_encode_signal)
_remembered_rewards = functools.lru_cache(maxsize=1024)(_decode_rewards)


def read_state(observation: Observation, hidden: bytes, facts: Facts, replica: str) -> State:
    state = _new(State)
    _set(state, "observation", observation)
    _set(state, "hidden", hidden)
    _set(state, "facts", facts)
    _set(state, "replica", replica)
    return state


def read_step(next_state: State, rewards: bytes, flags: int) -> StepResult:
    result = _new(StepResult)
    _set(result, "next_state", next_state)
    _set(result, "rewards", read_rewards(rewards))
    if flags:
        _set(result, "terminated", bool(flags & pb.REPLY_FLAG_TERMINATED))
        _set(result, "truncated", bool(flags & pb.REPLY_FLAG_TRUNCATED))
        _set(result, "success", read_success(flags))
    return result


def read_success(flags: int) -> bool | None:
    return True if flags & pb.REPLY_FLAG_SOLVED else False if flags & pb.REPLY_FLAG_UNSOLVED else None


def write_history(observation: Observation) -> list[pb.Action]:
    return [write_action(turn.action) for turn in observation.turns() if turn.action is not None]


def write_spec(spec: EnvironmentSpec) -> pb.EnvironmentSpec:
    converted = {"tools": map(_write_tool, spec.tools), "branching": f"BRANCHING_{spec.branching.upper()}"}
    fields: dict[str, Any] = vars(spec) | converted
    return pb.EnvironmentSpec(**fields)


def read_spec(message: pb.EnvironmentSpec) -> EnvironmentSpec:
    branching: Any = pb.Branching.Name(message.branching).removeprefix("BRANCHING_").lower()
    return EnvironmentSpec(
        name=message.name,
        version=message.version,
        num_tasks=message.num_tasks if message.HasField("num_tasks") else None,
        max_steps=message.max_steps if message.HasField("max_steps") else None,
        signals=tuple(message.signals),
        tools=tuple(map(_read_tool, message.tools)),
        branching=branching,
        deterministic=message.deterministic,
        fingerprint=message.fingerprint,
    )
