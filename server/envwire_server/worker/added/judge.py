"""A signal from a model behind an OpenAI-compatible endpoint."""

from __future__ import annotations

import asyncio
import os
from typing import Any

import msgspec
import openai

from envwire import EnvironmentFailed, InvalidRequest, RewardType, Signal, Turn, Unavailable
from envwire_server.worker.added.hearing import TOP_SCORE, Hearing, Verdict
from envwire_server.worker.added.tables import JudgeTable, SignalTable

_PASSING_STATUSES = (408, 409, 429)  # And all from 500 up.
_NO_ACCOUNT: dict[str, Any] = {"OpenAI-Organization": openai.Omit(), "OpenAI-Project": openai.Omit()}


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    """The SDK does not check what an endpoint sends."""

    choices: list[_Choice]


class Judge:
    """Its errors never quote the endpoint, whose words may repeat the ground truth or the key."""

    def __init__(self, name: str, signal: SignalTable) -> None:
        self.name = name
        self._table: JudgeTable = signal.judge
        table = self._table
        scores, advises = table.gives != "feedback", table.gives != "score"
        self._weight = 1.0 if signal.weight is None else signal.weight
        self._type = signal.type or (RewardType.OUTCOME if scores and table.when == "end" else RewardType.PROCESS)
        apart = scores and advises and table.show_hidden
        self._hearings = (
            [Hearing(table, scores=True, advises=False), Hearing(table, scores=False, advises=True)]
            if apart
            else [Hearing(table, scores, advises)]
        )
        # Without a key of its own, the SDK would send OPENAI_API_KEY to whatever endpoint this is.
        self._key = os.environ.get(table.api_key_env, "").strip() if table.api_key_env else "none"
        if not self._key:
            raise InvalidRequest(f"the variable that signals.{name}.judge.api_key_env names is not set")
        self._connect()

    def is_due(self, turn: Turn) -> bool:
        return turn.done or self._table.when == "step"

    async def signal_for(self, turn: Turn) -> Signal:
        if self._table.show_hidden and turn.hidden is None:
            raise self._failed("has `show_hidden` set, but this environment gives no `hidden` value")
        if self._owner != os.getpid():  # The inline runtime's process has forked.
            self._connect()
        async with self._seats:
            verdicts = [await self._hold(hearing, turn) for hearing in self._hearings]
        score, feedback = verdicts[0].score, verdicts[-1].feedback
        return Signal(self.name, self._type, None if score is None else score / TOP_SCORE, self._weight, feedback)

    async def close(self) -> None:
        await self._client.close()

    def _connect(self) -> None:
        table = self._table
        self._owner, self._seats = os.getpid(), asyncio.Semaphore(table.concurrency)
        self._client = openai.AsyncOpenAI(
            base_url=table.base_url,
            api_key=self._key,
            timeout=table.timeout,
            max_retries=table.retries,
            default_headers=None if table.api_key_env == "OPENAI_API_KEY" else _NO_ACCOUNT,
        )

    async def _hold(self, hearing: Hearing, turn: Turn) -> Verdict:
        try:
            choice = msgspec.json.decode(await self._request(hearing, turn), type=_Completion).choices[0]
        except (msgspec.DecodeError, IndexError):
            raise self._failed("did not answer with a chat completion; check its `base_url`") from None
        if choice.finish_reason == "length":  # All of it may be reasoning.
            raise self._failed("ran out of tokens before its verdict; allow it more in its `request`")
        verdict = hearing.read(choice.message.content or "")
        if verdict is None:
            raise self._failed("gave no readable verdict; it needs a model that keeps to a JSON schema")
        return verdict

    async def _request(self, hearing: Hearing, turn: Turn) -> bytes:
        table = self._table
        request = self._client.chat.completions.with_raw_response.create(
            model=table.model,
            messages=hearing.messages(turn),
            response_format=hearing.response_format(),
            extra_body=table.request,
        )
        try:
            # The SDK's timeout is for each read, which an endpoint that trickles never meets.
            return (await asyncio.wait_for(request, table.timeout * (table.retries + 1))).content
        except (asyncio.TimeoutError, openai.APITimeoutError):
            raise self._out(f"did not answer in {table.timeout:g} s; raise its `timeout` if it needs longer") from None
        except openai.APIConnectionError:
            raise self._out("cannot be reached; check its `base_url`, and that it is running") from None
        except openai.APIStatusError as error:
            status = error.status_code
            if status in _PASSING_STATUSES or status >= 500:
                raise self._out(f"is out of service (HTTP {status})") from None
            advice = "`api_key_env`" if status in (401, 403) else "`base_url`, `model`, `request` and `max_characters`"
            raise self._failed(f"refused the request (HTTP {status}); check its {advice}") from None

    def _out(self, how: str) -> Unavailable:
        return Unavailable(f"the judge {self.name!r} {how}")

    def _failed(self, how: str) -> EnvironmentFailed:
        return EnvironmentFailed(f"the judge {self.name!r} {how}")
