"""The playground's web server. It answers only its own page, on loopback, and only who has its token."""

from __future__ import annotations

import functools
import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from envwire import hints, loopback
from envwire.conversation import Action, ToolCall
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest, Unauthenticated
from envwire.limits import ACTION_BYTES, MIB
from envwire.pages.episodes import Episodes

_STATIC = Path(__file__).with_name("static")
_BODY_BYTES = 2 * ACTION_BYTES  # Room for JSON's escapes.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Body = TypeVar("Body")
_Digits = Annotated[str, msgspec.Meta(pattern="^[0-9]{1,20}$")]  # JavaScript's numbers are too short for a seed.


class _Start(msgspec.Struct):
    environment: str
    task: _Digits
    seed: _Digits


class _Call(msgspec.Struct):
    name: str
    arguments: str


class _Step(msgspec.Struct):
    parent: int
    text: str
    calls: tuple[_Call, ...] = ()


def application(envs: Mapping[str, Env], token: str) -> Starlette:
    episodes = Episodes()

    async def page(request: Request) -> Response:
        return FileResponse(_STATIC / "playground.html")

    async def environments(request: Request) -> Response:
        return _json(msgspec.to_builtins([env.spec for env in envs.values()]))

    async def start(request: Request) -> Response:
        asked = await _read(request, _Start)
        if asked.environment not in envs:
            raise hints.unknown("environment", asked.environment, envs)
        return _json(await episodes.start(envs[asked.environment], int(asked.task), int(asked.seed)))

    async def view(request: Request) -> Response:
        return _json(episodes.view(request.path_params["id"]))

    async def step(request: Request) -> Response:
        asked = await _read(request, _Step)
        calls = (_tool_call(call, f"call_{asked.parent}_{index}") for index, call in enumerate(asked.calls))
        return _json(await episodes.step(request.path_params["id"], asked.parent, Action(asked.text, tuple(calls))))

    return Starlette(
        routes=[
            Route("/", page),
            Route("/api/environments", environments),
            Route("/api/episodes", start, methods=["POST"]),
            Route("/api/episodes/{id}", view),
            Route("/api/episodes/{id}/steps", step, methods=["POST"]),
            Mount("/static", StaticFiles(directory=_STATIC)),
        ],
        middleware=[
            # Another site can point its own name at this address, and is then its own origin.
            Middleware(TrustedHostMiddleware, allowed_hosts=[loopback.HOST, "localhost"]),
            Middleware(BaseHTTPMiddleware, dispatch=functools.partial(_guard, token)),
        ],
        exception_handlers={EnvwireError: lambda request, error: _failure(error)},
    )


async def _guard(token: str, request: Request, call_next: RequestResponseEndpoint) -> Response:
    """The token is in each URL. A cookie would also go to this host's other ports, which may be other users'."""
    own_origin = f"http://{request.headers['host']}"
    has_token = secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode())
    if request.headers.get("origin", own_origin if request.method in ("GET", "HEAD") else None) != own_origin:
        response = _failure(InvalidRequest("only the playground's own page may call it"), 403)
    elif has_token or request.scope["path"].startswith("/static/"):
        response = await call_next(request)
    else:
        response = _failure(Unauthenticated("open the URL that `envwire ui` printed, with its token"), 403)
    response.headers.update(_HEADERS)
    return response


async def _read(request: Request, kind: type[Body]) -> Body:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _BODY_BYTES:
            raise InvalidRequest(f"the request is too large; an action's limit is {ACTION_BYTES // MIB} MiB")
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidRequest(f"cannot read the request: {error}") from None


def _tool_call(call: _Call, id: str) -> ToolCall:
    try:
        return ToolCall(id, call.name, msgspec.json.decode(call.arguments.strip() or "{}", type=dict))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRequest(f"the arguments of {call.name} must be a JSON object: {error}") from None


def _failure(error: Exception, status: int = 400) -> Response:
    return _json({"kind": type(error).__name__, "message": str(error)}, status)


def _json(content: object, status: int = 200) -> Response:
    # Starlette's own JSONResponse cannot encode a lone surrogate, which an environment's text may hold.
    return Response(json.dumps(content), status, media_type="application/json")
