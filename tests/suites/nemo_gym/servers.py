"""Serves some of NeMo Gym's own resources servers on the port that its arguments end with, each under its name."""

import importlib
import sys
from unittest.mock import MagicMock

import uvicorn
from fastapi import FastAPI
from nemo_gym.base_resources_server import SimpleResourcesServer
from nemo_gym.server_utils import ServerClient
from resources_servers.wordle import app as wordle

NAMES = (
    "blackjack",
    "example_multi_turn_gymnasium",
    "example_session_state_mgmt",
    "example_tool_call_multireward",
    "mcqa",
    "wordle",
)


def app_of(name):
    module = importlib.import_module(f"resources_servers.{name}.app")
    own = (value for value in vars(module).values() if isinstance(value, type) and value.__module__ == module.__name__)
    [kind] = (value for value in own if issubclass(value, SimpleResourcesServer))
    config = kind.model_fields["config"].annotation(host="127.0.0.1", port=0, entrypoint="app.py", name=name)
    server = kind(config=config, server_client=MagicMock(spec=ServerClient))
    server.setup_exception_middleware(app := server.setup_webserver())
    return app


if __name__ == "__main__":
    wordle.valid_guesses = lambda: {"booby", "bogey", "chump", "crane", "ovate", "virus"}  # Its own list is a download.
    root = FastAPI()
    for name in NAMES:
        root.mount(f"/{name}", app_of(name))
    uvicorn.run(root, port=int(sys.argv[-1].rpartition(":")[2]), log_level="critical")
