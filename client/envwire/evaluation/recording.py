"""From a trajectory to its stored form."""

from __future__ import annotations

from envwire.agents.policy import Reply
from envwire.agents.trajectory import Step, Trajectory
from envwire.conversation import Action, Message, Observation, assistant_message, environment_messages
from envwire.evaluation.records import Sample, StepRecord


def sample_of(environment: str, trajectory: Trajectory) -> Sample:
    """For a rollout that began at a reset."""
    first, *later = trajectory.state.observation.turns() if trajectory.state else [Observation()]
    messages: list[Message] = environment_messages(first)
    steps = []
    for step, turn in zip(trajectory.steps, later, strict=True):
        steps.append(_step_record(step, turn, len(messages)))
        messages += assistant_message(turn.action or ""), *environment_messages(turn)
    return Sample(
        environment=environment,
        task=trajectory.start.task,
        sample=trajectory.start.sample,
        seed=trajectory.start.seed,
        ending=trajectory.ending or "failed",
        reward=trajectory.reward,
        success=trajectory.success,
        failure=trajectory.failure,
        seconds=round(trajectory.seconds, 3),
        messages=messages,
        tools=first.tools,
        steps=steps,
    )


def _step_record(step: Step, turn: Observation, message: int) -> StepRecord:
    reply = step.model_output or Reply(step.model_response)
    return StepRecord(
        message=message,
        response=reply.text,
        reward=step.reward,
        signals=step.signals.signals,
        reasoning=reply.reasoning,
        tool_calls=turn.action.tool_calls if isinstance(turn.action, Action) else (),
        failed_calls=tuple(result.call_id for result in turn.tool_results if result.is_error),
        finish_reason=reply.finish_reason,
        prompt_tokens=reply.prompt_tokens,
        response_tokens=reply.response_tokens,
        info=step.next_state.metadata.info if step.next_state else {},
    )
