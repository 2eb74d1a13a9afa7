"""Pools of worker processes: starting them, feeding them, and containing their faults."""
