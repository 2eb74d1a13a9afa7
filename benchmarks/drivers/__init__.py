"""Drivers: what a client process does in a trial."""
