"""A server's life: check the address, start the pools, serve, and stop cleanly."""

from __future__ import annotations

import asyncio
import gc
import os
import secrets
import signal
import socket
from collections.abc import Callable, Coroutine
from typing import Any

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from envwire import InvalidRequest, frames, limits, wire
from envwire_server import logs
from envwire_server.config import Config
from envwire_server.gateway import access
from envwire_server.gateway.router import Router
from envwire_server.gateway.service import Service
from envwire_server.pool.pool import Pool

OnReady = Callable[[str, list[str]], None]

_CROSSING_SECONDS, _BALANCER_SECONDS, _LAST_CALL_SECONDS, _FOREVER_SECONDS = 0.5, 5.0, 2.0, 1e6
_PARENT_POLL_SECONDS, _DRAIN_POLL_SECONDS = 0.2, 0.02
_COLLECT_SECONDS = 30.0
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


def serve(
    config: Config,
    on_ready: OnReady,
    parent: int | None = None,
    tls: access.Tls = access.PLAINTEXT,
    grace: float = 0.0,
    metrics: str | None = None,
) -> None:
    """Until SIGTERM, Ctrl-C, or the end of the process `parent`. `on_ready` gets the address and the names.

    Only SIGTERM begins with a drain, for up to `grace` seconds. A second signal cuts it short.
    """
    access.check_listen(config.listen, tls)
    uvloop.run(_until_told_to_stop(lambda: Gateway(config, tls, metrics), on_ready, parent, grace))


async def _until_told_to_stop(
    make_gateway: Callable[[], Gateway], on_ready: OnReady, parent: int | None, grace: float
) -> None:
    drain, stop, loop = asyncio.Event(), asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, lambda: (stop if drain.is_set() else drain).set())
    loop.add_signal_handler(signal.SIGINT, stop.set)

    async def watch_parent() -> None:
        while os.getppid() == parent:
            await asyncio.sleep(_PARENT_POLL_SECONDS)
        stop.set()

    watching = None if parent is None else asyncio.create_task(watch_parent())
    gateway = make_gateway()
    try:
        names = await _first_of(gateway.start(), drain.wait(), stop.wait())
        if not (drain.is_set() or stop.is_set()):
            logs.note("serving", f"serving on {gateway.address}", address=gateway.address, environments=names)
            on_ready(gateway.address, names)
            await _first_of(drain.wait(), stop.wait())
            await _first_of(gateway.drain(), stop.wait(), asyncio.sleep(grace))
    finally:
        if watching is not None:
            watching.cancel()
        await gateway.stop()


async def _first_of(*rivals: Coroutine[Any, Any, Any]) -> Any:
    """The result of the one that ends first. The others are cancelled."""
    done, others = await asyncio.wait([*map(asyncio.create_task, rivals)], return_when=asyncio.FIRST_COMPLETED)
    for task in others:
        task.cancel()
    return done.pop().result()


def _collect_now_and_then() -> None:
    """Each gRPC call leaves a few cycles, which would take hours to reach the collector's threshold."""
    gc.collect()
    asyncio.get_running_loop().call_later(_COLLECT_SECONDS, _collect_now_and_then)


async def _while(condition: Callable[[], bool]) -> None:
    while condition():
        await asyncio.sleep(_DRAIN_POLL_SECONDS)


class Gateway:
    def __init__(self, config: Config, tls: access.Tls, metrics: str | None) -> None:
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
        self._service.replica.name = f"{socket.gethostname()}:{port}/{secrets.token_hex(4)}"
        self._service.replica.key_ids.extend(key.id for key in config.pools[0].assignment.entries[0].keys)
        if metrics:
            from envwire_server.gateway.metrics import start  # Slow, and `make` has no use for it.

            address = start(metrics, self._router, tls)
            logs.note("metrics", f"metrics are on {address}", address=address)

    async def start(self) -> list[str]:
        loaded = await asyncio.gather(*(pool.start() for pool in self._pools))
        for pool, environments in zip(self._pools, loaded, strict=True):
            self._router.add(pool, environments)
        for name, route in self._router.routes.items():
            self._service.replica.fingerprints[name] = route.traits.spec.fingerprint
        await self._publish_health()
        await self._server.start()
        frames.keep_freed_buffers()
        gc.freeze()
        gc.set_threshold(100_000)  # Calls in flight are no garbage, and the default walks them again and again.
        _collect_now_and_then()
        return list(self._router.routes)

    async def drain(self) -> None:
        """Send callers elsewhere, and wait for what cannot move: leases, then running calls."""
        logs.note("draining", "draining")
        await self._health.enter_graceful_shutdown()
        self._service.announce_drain()
        if self._service.is_busy:
            await asyncio.sleep(_CROSSING_SECONDS)  # For the calls that cross the news on its way.
        # Unary callers hear nothing of it, until their balancer has looked at our health.
        await _first_of(_while(lambda: self._service.gets_unary_calls), asyncio.sleep(_BALANCER_SECONDS))
        await _while(lambda: any(pool.may_hold_leases for pool in self._pools))
        self._service.stop_reading()
        closing = asyncio.create_task(self._server.stop(_FOREVER_SECONDS))
        await _while(lambda: self._service.is_busy and not closing.done())

    async def stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        self._service.stop_reading()
        await self._server.stop(_LAST_CALL_SECONDS)
        await asyncio.gather(*(pool.stop() for pool in self._pools))
        logs.note("stopped", "stopped")

    def _health_changed(self) -> None:
        self._health_updates.add(update := asyncio.create_task(self._publish_health()))
        update.add_done_callback(self._health_updates.discard)

    async def _publish_health(self) -> None:
        serving = {name: route.pool.is_healthy for name, route in self._router.routes.items()}
        serving |= {"": all(serving.values()), wire.SERVICE: any(serving.values())}
        statuses = health_pb2.HealthCheckResponse
        for name, is_serving in serving.items():
            await self._health.set(name, statuses.SERVING if is_serving else statuses.NOT_SERVING)
