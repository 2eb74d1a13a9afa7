"""Workers in Docker containers.

    server ── keeper (one for each container, on the host) ── engine ── entry (process 1) ── worker
       └──────────────── the same descriptors as a plain worker's ──────────────────────────────┘

The keeper hands the descriptors in and is then out of the calls' way. It stays to remove the container, also after
a server that was killed, and ends as the worker did.
"""
