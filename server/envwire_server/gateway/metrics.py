"""The Prometheus endpoint. It admits the same callers as the gRPC service, under the same TLS."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from envwire import InvalidRequest
from envwire.v1 import envwire_pb2 as pb
from envwire_server.gateway import access
from envwire_server.gateway.router import Router
from envwire_server.pool.counters import Histogram

_REQUEST_SECONDS = 30
_POOL_GAUGES = {
    "workers": "Worker processes that the pool should have.",
    "ready_workers": "Workers that can take calls.",
    "queued_calls": "Calls that wait in the gateway or in a worker, or are running.",
}
_CACHE_COUNTERS = {
    "cache_hits": "Steps of live episodes that found their instance.",
    "cache_misses": "Steps that needed a snapshot or a replay.",
    "replayed_steps": "Actions that were taken again to rebuild a state.",
}


def start(address: str, router: Router, tls: access.Tls) -> str:
    """Serve on threads of its own, until the process ends. Gives the address, with its port."""
    if address.startswith("unix:"):
        raise InvalidRequest("Prometheus reads from HOST:PORT only; give --metrics such an address")
    access.check_listen(address, tls, flag="--metrics")
    host, _, port = address.rpartition(":")
    server: Any
    server, _ = prometheus_client.start_http_server(
        int(port),
        host.strip("[]"),
        prometheus_client.CollectorRegistry(),  # Nothing, until the token check is in place.
        certfile=tls.cert or None,
        keyfile=tls.key or None,
        client_cafile=tls.client_ca or None,
        client_auth_required=bool(tls.client_ca),
    )
    if tls.cert:
        server.socket.do_handshake_on_connect = False  # In the one thread that accepts, a silent caller would stop all.
    server.RequestHandlerClass.timeout = _REQUEST_SECONDS
    server.handle_error = lambda request, caller: None  # A caller's failures would be tracebacks in the log.
    registry = prometheus_client.CollectorRegistry()
    registry.register(_Collector(router))
    prometheus_client.ProcessCollector(registry=registry)
    answer, token = prometheus_client.make_wsgi_app(registry), access.token()

    def guarded(request: dict[str, Any], respond: Any) -> Any:
        if token and not access.presents(token, request.get("HTTP_AUTHORIZATION", "")):
            respond("401 Unauthorized", [("WWW-Authenticate", "Bearer")])
            return []
        return answer(request, respond)

    server.set_app(guarded)
    return f"{host}:{server.server_port}"


class _Collector(Collector):
    """It reads while the gateway counts, so it copies each dict before going through it."""

    def __init__(self, router: Router) -> None:
        self._router = router

    def collect(self) -> Iterable[Metric]:
        return [*self._of_calls(), *self._of_pools(), *self._of_caches()]

    def _of_calls(self) -> Iterator[Metric]:
        labels = ["environment", "kind"]
        calls = CounterMetricFamily("envwire_calls", "Calls that were answered.", labels=labels)
        seconds = HistogramMetricFamily("envwire_call_seconds", "From a call's arrival to its reply.", labels=labels)
        errors = CounterMetricFamily("envwire_errors", "Calls that were answered with an error.", labels=labels)
        for name, route in self._router.routes.copy().items():
            for kind, histogram in route.traffic.seconds.copy().items():
                series = [name, pb.CallKind.Name(pb.CallKind.ValueType(kind)).removeprefix("CALL_KIND_").lower()]
                calls.add_metric(series, sum(histogram.counts))
                _add(seconds, series, histogram)
            for error, count in dict(route.traffic.errors).items():
                errors.add_metric([name, error], count)
        yield from (calls, seconds, errors)

    def _of_pools(self) -> Iterator[Metric]:
        restarts = CounterMetricFamily("envwire_worker_restarts", "After a crash, timeout or blow-up.", labels=["pool"])
        batches = HistogramMetricFamily("envwire_batch_calls", "Calls sent to a worker at once.", labels=["pool"])
        for pool in self._router.pools:
            restarts.add_metric([pool.name], pool.counters.restarts)
            _add(batches, [pool.name], pool.counters.batch_calls)
        yield from (restarts, batches)
        statuses = [pool.status() for pool in self._router.pools]
        for field, meaning in _POOL_GAUGES.items():
            gauge = GaugeMetricFamily(f"envwire_{field}", meaning, labels=["pool"])
            for status in statuses:
                gauge.add_metric([status.name], getattr(status, field))
            yield gauge

    def _of_caches(self) -> Iterator[Metric]:
        statuses = self._router.environment_statuses()
        for field, meaning in _CACHE_COUNTERS.items():
            counter = CounterMetricFamily(f"envwire_{field}", meaning, labels=["environment"])
            for status in statuses:
                counter.add_metric([status.name], getattr(status, field))
            yield counter


def _add(family: HistogramMetricFamily, labels: list[str], histogram: Histogram) -> None:
    bounds = [*(str(float(bound)) for bound in histogram.bounds), "+Inf"]
    family.add_metric(labels, list(zip(bounds, itertools.accumulate(histogram.counts), strict=True)), histogram.total)
