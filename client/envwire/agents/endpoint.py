"""What the policies for model APIs share: keys, connections, and what each refusal means for a run."""

from __future__ import annotations

import asyncio
import os
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

import msgspec

from envwire.agents.policy import OutOfTokens, Policy, PolicyUnusable, Reply
from envwire.agents.redaction import WITHHELD, redacted
from envwire.agents.sdk_clients import SdkClients
from envwire.conversation import Message, Tool
from envwire.errors import EnvwireError, InvalidRequest

_CONNECT_SECONDS = 30.0
_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|maximum (model|allowed) length|max_model_len",
    re.I,
)
_WRONG_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|not a valid model|server is pinned", re.I)


class RequestFailed(EnvwireError):
    """The model's server gave no answer to one request, after all retries."""


class EndpointPolicy(Policy):
    sdk: ClassVar[Any]
    path: ClassVar[str]
    own_url: ClassVar[str]
    variables: ClassVar[str]
    """How the names of the SDK's environment variables begin."""
    fills_context: ClassVar[bool]
    """Whether a request may leave out the limit on its reply."""

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        *,
        api_key: str | None = None,
        max_tokens: int | None = None,
        retries: int = 8,
        timeout: float = 3600.0,
        **sampling: Any,
    ) -> None:
        """
        Args:
            base_url: By default the SDK's variable for it, or else the vendor's own API.
            api_key: By default the SDK's variable for it, which is never sent to another `base_url` than that one.
            max_tokens: For one reply.
            retries: For each request, after a 429, a 5xx or a lost connection.
            timeout: Seconds for one try.
            sampling: Further fields of the request, such as `temperature`.
        """
        usual_url = os.environ.get(f"{self.variables}_BASE_URL") or self.own_url
        self.model, self.base_url, self.max_tokens, self.sampling = model, base_url or usual_url, max_tokens, sampling
        origin = urlsplit(self.base_url)[:2]
        if origin[0] not in ("http", "https"):
            raise InvalidRequest(f"{redacted(self.base_url)!r} is not a URL such as http://localhost:8000/v1")
        if retries < 0 or not (max_tokens is None or (isinstance(max_tokens, int) and max_tokens > 0)):
            raise InvalidRequest("retries must be 0 or more, and max_tokens a whole number above 0")
        if reserved := sampling.keys() & {"messages", "n", "stream", "tools"}:
            raise InvalidRequest(f"a request's {reserved.pop()!r} is envwire's to set")
        self._is_vendor = origin == urlsplit(self.own_url)[:2]
        if api_key is None and (self._is_vendor or origin == urlsplit(usual_url)[:2]):
            api_key = os.environ.get(f"{self.variables}_API_KEY")
        self._key = (api_key or "").strip()
        if self._is_vendor and not self._key:
            raise InvalidRequest(f"set {self.variables}_API_KEY, or give the base URL of a server of your own")
        self._retries, self._timeout = retries, timeout
        self._clients: dict[asyncio.AbstractEventLoop, SdkClients] = {}
        self._has_answered = False

    async def reply(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> Reply:
        limit = min(filter(None, (max_tokens, self.max_tokens)), default=None)
        try:
            return await self._ask(self._write(messages, tools, limit))
        except OutOfTokens:
            if limit is None or not self.fills_context:
                raise
        # vLLM refuses a prompt that fits, if the longest reply allowed would not. What room is left is below the limit.
        return await self._ask(self._write(messages, tools, None))

    async def close(self) -> None:
        if clients := self._clients.pop(asyncio.get_running_loop(), None):
            await clients.close()

    @abstractmethod
    def _connect(self, **settings: Any) -> Any:
        """The SDK's async client."""

    @abstractmethod
    def _write(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> dict[str, Any]: ...

    @abstractmethod
    def _read(self, answer: object) -> Reply: ...

    async def _ask(self, body: Mapping[str, Any]) -> Reply:
        try:
            with self._clients_of_loop().lend() as client:
                reply = self._read(await self._post(client, {"model": self.model, **body, **self.sampling}))
        except self.sdk.APIStatusError as error:
            raise self._meaning_of(error.status_code, error.response.text) from None
        except self.sdk.APIConnectionError as error:
            raise RequestFailed(self._told(f"did not answer: {error.__cause__ or error!r}")) from None
        except (msgspec.ValidationError, ValueError) as error:
            raise RequestFailed(self._told(f"gave no model's reply ({error}); check the base URL")) from None
        self._has_answered = True
        return reply

    async def _post(self, client: Any, body: Mapping[str, Any]) -> object:
        """The SDKs' typed methods walk the whole conversation in Python, which costs more than the request."""
        if not self._has_answered:  # An address where nothing listens is wrong, and not worth a minute of retries.
            try:
                return await client.post(self.path, body=body, cast_to=object, options={"max_retries": 0})
            except self.sdk.APIError as error:
                if type(error.__cause__).__name__ == "ConnectError" and not self._has_answered:
                    raise self._unusable(self._told(f"cannot be reached ({error.__cause__}); is it running?")) from None
                status = getattr(error, "status_code", 500)
                if not self._retries or (status < 500 and status not in (408, 409, 429)):
                    raise
        return await client.post(self.path, body=body, cast_to=object)

    def _clients_of_loop(self) -> SdkClients:
        """A connection cannot move between event loops."""
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            self._clients = {other: clients for other, clients in self._clients.items() if not other.is_closed()}
            self._clients[loop] = SdkClients(self._new_client)
        return self._clients[loop]

    def _new_client(self) -> Any:
        return self._connect(
            base_url=self.base_url,
            api_key=self._key or "none",  # Given none, the SDK would take the vendor's key from its variable.
            max_retries=self._retries,
            timeout=self.sdk.Timeout(self._timeout, connect=_CONNECT_SECONDS),
        )

    def _meaning_of(self, status: int, said: str) -> Exception:
        is_page = said.lstrip().startswith("<")
        refusal = self._told(f"answered HTTP {status}: {'a web page' if is_page else repr(said[:2000])}")
        if status in (400, 413, 422, 500) and _OVERFLOW.search(said):
            return OutOfTokens(refusal)
        if status == 401 or (status == 403 and not self._has_answered):
            given = "Check the key" if self._key else "No key was sent; give one with --api-key-env, or api_key="
            return self._unusable(f"{refusal}. {given}")
        if not self._has_answered and (status in (404, 405) or _WRONG_MODEL.search(said)):
            example = ", which is usually /v1" if self.own_url.endswith("/v1") else ""
            return self._unusable(f"{refusal}. Check the model's name, {self.model!r}, and the URL's path{example}")
        return self._unusable(refusal) if status == 402 or "insufficient_quota" in said else RequestFailed(refusal)

    def _told(self, event: str) -> str:
        """Without the URL, or the key that a server may quote: this ends up in reports, which get passed around."""
        return f"the model's server {event.replace(self._key, WITHHELD) if self._key else event}"

    def _unusable(self, reason: str) -> PolicyUnusable:
        return PolicyUnusable(f"{redacted(self.base_url)}: {reason}")
