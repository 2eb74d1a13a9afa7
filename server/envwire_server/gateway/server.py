"""A server's life: check the address, start the pools, serve, and stop cleanly."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from envwire import InvalidRequest, limits, wire
from envwire_server.config import Config
from envwire_server.gateway import access
from envwire_server.gateway.router import Router
from envwire_server.gateway.service import Service
from envwire_server.pool.output import log
from envwire_server.pool.pool import Pool

OnReady = Callable[[str, list[str]], None]

_GRACE_SECONDS = 2.0
_PARENT_POLL_SECONDS = 0.2
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # Or a second server would share the port in silence.
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.max_send_message_length", limits.MESSAGE_BYTES),
    ("grpc.http2.min_ping_interval_without_data_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 60_000),
    # gRPC's own defaults cancel a burst of unary calls before any handler sees it.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 200_000),
    ("grpc.server_max_unrequested_time_in_server", 600),
)


def serve(config: Config, on_ready: OnReady, parent: int | None = None, tls: access.Tls = access.PLAINTEXT) -> None:
    """Until SIGTERM, Ctrl-C, or the end of the process `parent`. `on_ready` gets the address and the names."""
    access.check_listen(config.listen, tls)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s envwire: %(message)s"))
    log.addHandler(handler)
    uvloop.run(_until_told_to_stop(config, on_ready, parent, tls))


async def _until_told_to_stop(config: Config, on_ready: OnReady, parent: int | None, tls: access.Tls) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)

    async def watch_parent() -> None:
        while os.getppid() == parent:
            await asyncio.sleep(_PARENT_POLL_SECONDS)
        stop.set()

    watching = None if parent is None else asyncio.create_task(watch_parent())
    gateway = Gateway(config, tls)
    starting, ending = asyncio.create_task(gateway.start()), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([starting, ending], return_when=asyncio.FIRST_COMPLETED)
        if starting.done():
            on_ready(gateway.address, starting.result())
            await ending
    finally:
        starting.cancel()
        if watching is not None:
            watching.cancel()
        await gateway.stop()


class Gateway:
    def __init__(self, config: Config, tls: access.Tls) -> None:
        token, credentials = access.token(), tls.credentials()
        self._server = grpc.aio.server(options=_OPTIONS, interceptors=[access.TokenCheck(token)] if token else [])
        self._router = Router()
        self._service = Service(self._router)
        self._health = health.aio.HealthServicer()
        self._health_updates: set[asyncio.Task[None]] = set()
        self._pools = [Pool(pool, self._health_changed) for pool in config.pools]
        self._server.add_generic_rpc_handlers([self._service.handler()])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection([wire.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server)
        try:
            if credentials is None:
                port = self._server.add_insecure_port(config.listen)
            else:
                port = self._server.add_secure_port(config.listen, credentials)
        except RuntimeError:
            raise InvalidRequest(f"cannot listen on {config.listen}; choose another with --listen") from None
        is_unix = config.listen.startswith("unix:")
        self.address = config.listen if is_unix else f"{config.listen.rpartition(':')[0]}:{port}"

    async def start(self) -> list[str]:
        loaded = await asyncio.gather(*(pool.start() for pool in self._pools))
        for pool, environments in zip(self._pools, loaded, strict=True):
            self._router.add(pool, environments)
        await self._publish_health()
        await self._server.start()
        gc.freeze()
        gc.set_threshold(100_000)  # Calls in flight are no garbage, and the default walks them again and again.
        return list(self._router.routes)

    async def stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        self._service.drain()
        await self._server.stop(_GRACE_SECONDS)
        await asyncio.gather(*(pool.stop() for pool in self._pools))

    def _health_changed(self) -> None:
        self._health_updates.add(update := asyncio.create_task(self._publish_health()))
        update.add_done_callback(self._health_updates.discard)

    async def _publish_health(self) -> None:
        serving = {name: route.pool.is_healthy for name, route in self._router.routes.items()}
        serving |= {"": all(serving.values()), wire.SERVICE: any(serving.values())}
        statuses = health_pb2.HealthCheckResponse
        for name, is_serving in serving.items():
            await self._health.set(name, statuses.SERVING if is_serving else statuses.NOT_SERVING)
