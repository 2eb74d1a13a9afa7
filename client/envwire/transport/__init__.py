"""Carries calls to servers: one core that does no I/O, driven by asyncio or by threads."""
