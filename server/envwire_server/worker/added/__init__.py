"""What the options `signals` and `attempts` add to any environment. docs/signals.md describes them."""

from envwire_server.worker.added.turn import Turn

__all__ = ["Turn"]
