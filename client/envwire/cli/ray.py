"""Run replicas across a Ray cluster, until this command is stopped."""

import argparse
import signal
import sys

from envwire import ray
from envwire.cli.arguments import add_what_to_serve, count


def configure(parser: argparse.ArgumentParser) -> None:
    add_what_to_serve(parser)
    parser.add_argument("--replicas", metavar="N", type=count, help="default: one for each CPU node")
    parser.add_argument("--cpus", metavar="N", type=count, help="Ray's CPUs for each (default: half a node's, to 8)")
    parser.add_argument("--name", default=ray.DEFAULT_NAME, help="for envwire.ray.connect (default: %(default)s)")


def run(arguments: argparse.Namespace) -> None:
    settings = {name: getattr(arguments, name) for name in ("config", "replicas", "cpus", "workers", "timeout", "name")}
    with ray.serve(*arguments.ids, options=dict(arguments.options), **settings) as client:
        print(f"listening on {','.join(client.addresses())}", flush=True)
        print(f"From any job of the cluster: envwire.ray.connect({arguments.name!r})", file=sys.stderr, flush=True)
        while True:
            signal.pause()
