"""Tells the policy's mistakes from an environment's faults, by a JSON Schema."""

from typing import Any

import jsonschema
import referencing

_PROBLEM_CHARACTERS = 500


def problem_with(value: Any, schema: dict[str, Any]) -> str | None:
    dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    validator = dialect(schema, registry=referencing.Registry())  # With an empty registry, no $ref is downloaded.
    problem = jsonschema.exceptions.best_match(validator.iter_errors(value))
    if problem is None:
        return None
    place = "".join(f"{step}: " for step in problem.absolute_path)
    return f"{place}{problem.message}"[:_PROBLEM_CHARACTERS]
