"""Makes a server's tool a tool of the environment. Servers need not check arguments, so that is done here."""

from __future__ import annotations

import json
from typing import Any

import jsonschema
import mcp_types
import referencing

from envwire import InvalidRequest, Tool
from envwire_adapters.toolbox.functions import Arguments, BadCall, Handler, Traits

_PROBLEM_CHARACTERS = 500


def handler_for(remote: mcp_types.Tool) -> Handler:
    schema = remote.input_schema
    dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise InvalidRequest(
            f"the server's tool {remote.name!r} has a broken schema ({error.message}); leave it out with 'tools'"
        ) from None
    validator = dialect(schema, registry=referencing.Registry())  # With an empty registry, no $ref is downloaded.

    async def run(environment: Any, state: Any, arguments: Arguments) -> Any:
        try:
            json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
            _check_depth(arguments)
            problem = jsonschema.exceptions.best_match(validator.iter_errors(arguments))
        except (ValueError, RecursionError):  # The server could not even read such a request, let alone answer it.
            raise BadCall("invalid arguments. They are nested too deeply, or are not plain JSON") from None
        if problem is not None:
            place = ".".join(map(str, problem.absolute_path)) or "arguments"
            raise BadCall(f"invalid arguments. {place}: {problem.message}"[:_PROBLEM_CHARACTERS])
        return await environment.connection.call(remote.name, arguments)

    return Handler(Tool(remote.name, remote.description or "", schema), run, True, Traits(deterministic=False))


def _check_depth(value: object, levels_left: int = 64) -> None:
    if not levels_left:
        raise RecursionError
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, levels_left - 1)
