"""From a trajectory to its stored form."""

from __future__ import annotations

import dataclasses

from envwire.agents.policy import Reply
from envwire.agents.trajectory import Step, Trajectory
from envwire.conversation import Action, Message, Observation, _assistant_message, _environment_messages
from envwire.evaluation.records import Sample, StepRecord
from envwire.wire import valid_text


def sample_of(environment: str, trajectory: Trajectory) -> Sample:
    """For a rollout that began at a reset."""
    first, *later = trajectory.state.observation.turns() if trajectory.state else [Observation()]
    messages: list[Message] = _environment_messages(first)
    steps = []
    for step, turn in zip(trajectory.steps, later, strict=True):
        steps.append(_step_record(step, turn, len(messages)))
        messages += _assistant_message(turn.action or ""), *_environment_messages(turn)
    if failure := trajectory.failure:
        failure = dataclasses.replace(
            failure, message=valid_text(failure.message), traceback=valid_text(failure.traceback)
        )
    return Sample(
        environment=environment,
        task=trajectory.start.task,
        sample=trajectory.start.sample,
        seed=trajectory.start.seed,
        ending=trajectory.ending or "failed",
        reward=trajectory.reward,
        success=trajectory.success,
        failure=failure,
        seconds=round(trajectory.seconds, 3),
        messages=messages,
        tools=first.tools,
        steps=steps,
    )


def _step_record(step: Step, turn: Observation, message: int) -> StepRecord:
    reply = step.model_output or Reply(step.model_response)
    return StepRecord(
        message=message,
        response=valid_text(reply.text),
        reward=step.reward,
        signals=step.signals.signals,
        reasoning=valid_text(reply.reasoning),
        tool_calls=turn.action.tool_calls if isinstance(turn.action, Action) else (),
        failed_calls=tuple(result.call_id for result in turn.tool_results if result.is_error),
        finish_reason=reply.finish_reason,
        prompt_tokens=reply.prompt_tokens,
        response_tokens=reply.response_tokens,
        info=step.next_state.metadata.info if step.next_state else {},
    )
