"""Serve environments over gRPC."""

import argparse
import os
import shlex
import sys

from envwire import local
from envwire.cli.arguments import add_what_to_serve, seconds
from envwire.cli.runtime import add_runtime, pool_settings

_NAMES_SHOWN = 10
_TLS_FILES = {
    "cert": "the server's certificate chain in PEM, which turns TLS on",
    "key": "its private key",
    "client_ca": "admit only callers with a certificate from this authority",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_what_to_serve(parser)
    parser.add_argument("--listen", metavar="HOST:PORT", help="default 127.0.0.1:50051; port 0 takes a free one")
    parser.add_argument(
        "--grace",
        metavar="SECONDS",
        type=seconds,
        default=os.environ.get("ENVWIRE_GRACE") or "25",
        help="how long SIGTERM waits for running calls and leases (default $ENVWIRE_GRACE, or else 25)",
    )
    parser.add_argument(
        "--reveal",
        action="store_true",
        help="let callers open seals, and show what environments print and raise",
    )
    parser.add_argument("--metrics", metavar="HOST:PORT", help="serve Prometheus metrics there")
    parser.add_argument("--log-format", choices=["text", "json"], default="text", help="of standard error")
    add_runtime(parser)
    tls = parser.add_argument_group("TLS")
    for name, meaning in _TLS_FILES.items():
        flag, variable = f"--tls-{name.replace('_', '-')}", f"ENVWIRE_TLS_{name.upper()}"
        tls.add_argument(flag, metavar="FILE", default=os.environ.get(variable, ""), help=f"{meaning} (${variable})")


def run(arguments: argparse.Namespace) -> None:
    def announce(address: str, names: list[str]) -> None:
        print(f"listening on {address}", flush=True)
        if arguments.log_format == "text":
            print(_invitation(arguments, address, names), file=sys.stderr, flush=True)

    local.serve(
        arguments.ids,
        announce,
        tls={name: getattr(arguments, f"tls_{name}") for name in _TLS_FILES},
        grace=arguments.grace,
        metrics=arguments.metrics,
        log_format=arguments.log_format,
        options=dict(arguments.options),
        catalogue=arguments.config,
        listen=arguments.listen,
        workers=arguments.workers,
        timeout=arguments.timeout,
        reveal=arguments.reveal,
        pool_settings=pool_settings(arguments),
    )


def _invitation(arguments: argparse.Namespace, address: str, names: list[str]) -> str:
    shown = ", ".join(names[:_NAMES_SHOWN]) + f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
    asked = {
        "ENVWIRE_TOKEN": os.environ.get("ENVWIRE_TOKEN"),
        "ENVWIRE_TLS_CA": arguments.tls_cert,
        "ENVWIRE_TLS_CLIENT_CERT, ENVWIRE_TLS_CLIENT_KEY": arguments.tls_client_ca,
    }
    needed = ", ".join(name for name, is_asked in asked.items() if is_asked)
    return f"""
Serving {shown}. To step one, {needed and f"set {needed} and "}paste this into another terminal:

{shlex.quote(sys.executable)} - <<'END'
import envwire
env = envwire.Client({address!r}).env({names[0]!r})
state = env.reset(task=0, seed=1)
print(state.observation.text)
result = env.step(state, "1")
print(result.next_state.observation.text, result.rewards.total, result.done)
END
"""
