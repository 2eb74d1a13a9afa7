"""Converts between the vocabulary and the protocol's messages, for client and server alike."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Mapping
from typing import Any, TypeVar

from envwire import errors
from envwire.conversation import Action, Image, Observation, Tool, ToolCall, ToolResult
from envwire.signals import RewardType, Signal, SignalBundle
from envwire.state import EnvironmentSpec, State, StateMetadata, StepResult
from envwire.v1 import envwire_pb2 as pb

HasAction = TypeVar("HasAction", pb.Action, pb.Call)

SERVICE = "envwire.v1.EnvironmentService"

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
_REWARD_NUMBERS = {member._name_: number for number, member in _REWARD_TYPES.items()}
_ERROR_CHARACTERS = 4000
_REMEMBERED_REWARD_BYTES = 512
# What every step makes is filled in by hand, in a third of the time that a frozen dataclass's constructor takes.
_new = object.__new__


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


def error_frame(call_id: int, error: errors.EnvwireError) -> bytes:
    """A serialised StreamResponse with one failed reply. Such frames merge by concatenation."""
    return pb.StreamResponse(replies=[pb.Reply(id=call_id, error=write_error(error))]).SerializeToString()


def write_action(action: Action, into: HasAction) -> HasAction:
    into.text = valid_text(action.text)
    for call in action.tool_calls:
        into.tool_calls.add(
            id=valid_text(call.id),
            name=valid_text(call.name),
            arguments_json=_encode_json(call.arguments),
            error=call.error and valid_text(call.error),
        )
    return into


def text_action(text: str) -> Action:
    action = _new(Action)
    action.__dict__["text"] = text
    return action


def read_action(message: pb.Action | pb.Call) -> Action:
    if not message.tool_calls:
        return text_action(message.text)
    return Action(message.text, tuple(map(_read_tool_call, message.tool_calls)))


def _read_tool_call(message: pb.ToolCall) -> ToolCall:
    try:
        arguments = read_json(message.arguments_json)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):  # The policy's mistake, so a result and not a failure.
        return ToolCall(message.id, message.name, {}, message.error or "the arguments are not a JSON object")
    return ToolCall(message.id, message.name, arguments, message.error if message.HasField("error") else None)


def write_observation(observation: Observation, into: pb.Reply) -> pb.Reply:
    into.text = valid_text(observation.text)
    if observation.said:
        into.observation.messages_json.extend(observation.said)
    if observation.tools and (observation.previous is None or observation.tools != observation.previous.tools):
        into.observation.tools.extend(map(_write_tool, observation.tools))
    for image in observation.images:
        into.observation.images.add(data=image.data, media_type=image.media_type)
    for result in observation.tool_results:
        into.observation.tool_results.add(
            call_id=valid_text(result.call_id),
            name=valid_text(result.name),
            content=valid_text(result.content),
            is_error=result.is_error,
        )
    return into


def read_observation(reply: pb.Reply, previous: Observation | None = None, action: Action | None = None) -> Observation:
    """The observation that `action` led to from `previous`, or an episode's first."""
    observation = _new(Observation)
    fields = observation.__dict__
    fields["text"] = text = reply.text
    if previous is None:
        fields["prompt"] = text
    else:
        fields["prompt"], fields["tools"] = previous.prompt, previous.tools
        fields["previous"], fields["action"], fields["depth"] = previous, action, previous.depth + 1
    if reply.HasField("observation"):
        rest = reply.observation
        fields["said"] = tuple(rest.messages_json)
        fields["images"] = tuple(Image(image.data, image.media_type) for image in rest.images)
        fields["tools"] = tuple(map(_read_tool, rest.tools)) or observation.tools
        fields["tool_results"] = tuple(
            ToolResult(result.call_id, result.name, result.content, result.is_error) for result in rest.tool_results
        )
    return observation


def _write_tool(tool: Tool) -> pb.Tool:
    return pb.Tool(name=tool.name, description=tool.description, parameters_json=write_json(tool.parameters))


def _read_tool(message: pb.Tool) -> Tool:
    return Tool(message.name, message.description, read_json(message.parameters_json))


def write_rewards(rewards: SignalBundle, into: pb.SignalBundle) -> pb.SignalBundle:
    for signal in rewards.signals:
        message = into.signals.add()
        message.name = signal.name
        message.reward_type = _REWARD_NUMBERS[signal.reward_type._name_]
        message.weight = total = float(signal.weight)
        if signal.reward is not None:
            message.reward = reward = float(signal.reward)
            total *= reward
        if not math.isfinite(total):
            raise errors.EnvironmentFailed(f"the reward or weight of signal {signal.name!r} is not finite")
        if signal.feedback is not None:
            message.feedback = valid_text(signal.feedback)
    return into


def read_rewards(message: pb.SignalBundle) -> SignalBundle:
    encoded = message.SerializeToString()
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


# Most environments give a few bundles over and over, and bundles are immutable.
_remembered_rewards = functools.lru_cache(maxsize=1024)(_decode_rewards)


def read_state(reply: pb.Reply, observation: Observation, episode_id: str, task: int, replica: str) -> State:
    metadata, state, info = _new(StateMetadata), _new(State), reply.info_json
    fields = metadata.__dict__
    fields["step"], fields["episode_id"], fields["task"] = reply.step, episode_id, task
    fields["is_terminal"], fields["info"] = reply.terminated or reply.truncated, json.loads(info) if info else {}
    fields = state.__dict__
    fields["observation"], fields["hidden"] = observation, reply.hidden
    fields["metadata"], fields["replica"] = metadata, replica
    return state


def read_step(reply: pb.Reply, before: State, action: Action, replica: str) -> StepResult:
    observation, known = read_observation(reply, before.observation, action), before.metadata
    result = _new(StepResult)
    fields = result.__dict__
    fields["next_state"] = state = read_state(reply, observation, known.episode_id, known.task, replica)
    fields["rewards"], fields["info"] = read_rewards(reply.rewards), state.metadata.info
    if state.metadata.is_terminal:
        fields["terminated"], fields["truncated"] = reply.terminated, reply.truncated
    if reply.HasField("success"):
        fields["success"] = reply.success
    return result


def write_history(observation: Observation, into: pb.Call) -> pb.Call:
    for turn in observation.turns():
        if turn.action is not None:
            write_action(turn.action, into.history.add())
    return into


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
    )
