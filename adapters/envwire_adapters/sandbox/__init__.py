"""Runs Python that a model wrote, with no network, no host files and capped resources. See docs/sandbox.md."""

from envwire_adapters.sandbox.bundling import bundle
from envwire_adapters.sandbox.sandbox import Run, Sandbox

__all__ = ["Run", "Sandbox", "bundle"]
