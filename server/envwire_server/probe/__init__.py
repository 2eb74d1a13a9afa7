"""The process in which `envwire check` runs an environment: a worker's stepper, and a view of its insides.

Unlike a pool it never retries or spreads calls, so the checker knows which process ran what, in which order.
"""
