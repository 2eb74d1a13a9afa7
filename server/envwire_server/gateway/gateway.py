"""One replica: its pools behind a gRPC server, its health, and how it drains."""

from __future__ import annotations

import asyncio
import math
import secrets
import socket
import time
from collections.abc import Callable

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from envwire import InvalidRequest, limits, wire
from envwire_server import logs
from envwire_server.config import Config
from envwire_server.gateway import access
from envwire_server.gateway.router import Router
from envwire_server.gateway.service import Service
from envwire_server.pool.pool import Pool

_CROSSING_SECONDS, _BALANCER_SECONDS, _LAST_CALL_SECONDS, _FOREVER_SECONDS = 0.5, 5.0, 2.0, 1e6
_POLL_SECONDS = 0.02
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
        return list(self._router.routes)

    async def drain(self) -> None:
        """Send callers elsewhere, and wait for what cannot move: leases, then running calls."""
        logs.note("draining", "draining")
        await self._health.enter_graceful_shutdown()
        self._service.announce_drain()
        if self._service.is_busy:
            await asyncio.sleep(_CROSSING_SECONDS)  # For the calls that cross the news on its way.
        # Unary callers hear nothing of it, until their balancer has looked at our health.
        await _while(lambda: self._service.gets_unary_calls, _BALANCER_SECONDS)
        await _while(lambda: any(pool.may_hold_leases for pool in self._pools))
        self._service.stop_reading()
        closing = asyncio.create_task(self._server.stop(_FOREVER_SECONDS))
        await _while(lambda: self._service.is_busy and not closing.done())

    async def stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        self._service.stop_reading()
        await self._server.stop(_LAST_CALL_SECONDS)
        await asyncio.gather(*(pool.stop() for pool in self._pools))
        if self._router.routes:  # It has served.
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


async def _while(condition: Callable[[], bool], most_seconds: float = math.inf) -> None:
    deadline = time.monotonic() + most_seconds
    while condition() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
