import json
import socket
import ssl
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

import envwire
from envwire.transport.channels import Dialler
from envwire.transport.settings import NO_CREDENTIALS, Settings
from envwire.transport.survey import survey
from tests.certificates import Authority
from tests.fleet.support import balancer, free_address, port_of, replicas
from tests.support import catalogue_of, cli, eventually, serve

CATALOGUE = catalogue_of(counter=("Counter", {}), count=("Countdown", {}))
READY = ("envwire_ready_workers", "python")
WATCHED = {"metrics": "127.0.0.1:0", "log-format": "json", "workers": 1}


def events(server):
    return [json.loads(line) for line in server.log().splitlines() if not line.startswith("listening on")]


def metrics_address(server):
    [address] = (event["address"] for event in events(server) if event["event"] == "metrics")
    return address


def scrape(server, token="", context=None):
    url = f"{'https' if context else 'http'}://{metrics_address(server)}/metrics"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    with opener.open(request, timeout=30) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_metrics_status_and_log_tell_what_happened():
    with serve(catalogue=CATALOGUE, **WATCHED) as server, envwire.Client(server.address) as client:
        env = client.env("counter")
        states = [env.reset()]
        for _ in range(5):
            states.append(env.step(states[-1], "a secret action").next_state)
        env.step(states[3], "a branch")
        with pytest.raises(envwire.InvalidRequest):
            client.env("count").reset(task=10)
        eventually(lambda: scrape(server)["envwire_cache_misses_total", "counter"])
        server.workers()[0].kill()
        eventually(lambda: (now := scrape(server))["envwire_worker_restarts_total", "python"] * now[READY])

        metrics = scrape(server)
        assert metrics["envwire_calls_total", "counter", "step"] == 7  # The branch came again with its history.
        assert metrics["envwire_call_seconds_bucket", "counter", "step", "+Inf"] == 7
        assert metrics["envwire_cache_hits_total", "counter"] == 5
        assert metrics["envwire_replayed_steps_total", "counter"] == 3
        assert {key: count for key, count in metrics.items() if key[0] == "envwire_errors_total"} == {
            ("envwire_errors_total", "count", "invalid_request"): 1
        }
        assert metrics["envwire_batch_calls_sum", "python"] == 9
        assert metrics["envwire_queued_calls", "python"] == 0

        shown = cli("status", server.address)
        assert shown.returncode == 0, shown.stderr
        _, replica, _, _, count, counter = map(str.split, shown.stdout.splitlines())
        assert (replica[1], replica[3:]) == ("serving", ["1/1", "0", "9", "1", "1"])
        assert count == ["count", "1", "1", "-", "0", "1", "invalid_request"]
        assert counter == ["counter", "1", "8", "83.3%", "3", "-"]
        server.stop()
        happened = [event["event"] for event in events(server)]
        assert happened == ["metrics", "serving", "worker_restarted", "draining", "stopped"]
        assert "secret" not in server.log()


def test_metrics_and_status_admit_only_the_services_callers(tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("server")
    context = ssl.create_default_context(cafile=authority.ca)
    flags = {**WATCHED, "tls-cert": cert, "tls-key": key}
    with serve(catalogue=CATALOGUE, env={"ENVWIRE_TOKEN": "right"}, **flags) as server:
        with socket.create_connection(("127.0.0.1", port_of(metrics_address(server)))):  # It never says a word.
            assert scrape(server, "right", context)[READY] == 1
        for token in ("", "wrong"):
            with pytest.raises(urllib.error.HTTPError, match="401"):
                scrape(server, token, context)
        with pytest.raises(OSError):  # noqa: PT011
            scrape(server, "right")
        trust = {"ENVWIRE_TLS_CA": authority.ca}
        assert "the token is missing or wrong" in cli("status", server.address, env=trust).stderr
        shown = cli("status", server.address, "--json", env=trust | {"ENVWIRE_TOKEN": "right"})
        assert json.loads(shown.stdout)[0]["pools"] == [{"name": "python", "workers": 1, "ready_workers": 1}]
        assert [event["event"] for event in events(server)] == ["metrics", "serving"]


def test_metrics_under_mutual_tls_need_a_certificate(tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("server")
    stranger, caller = (ssl.create_default_context(cafile=authority.ca) for _ in range(2))
    caller.load_cert_chain(*authority.issue("caller"))
    with serve(
        catalogue=CATALOGUE, **WATCHED | {"tls-cert": cert, "tls-key": key, "tls-client-ca": authority.ca}
    ) as server:
        with pytest.raises(OSError):  # noqa: PT011
            scrape(server, context=stranger)
        assert scrape(server, context=caller)[READY] == 1


def test_metrics_are_not_opened_to_strangers():
    refused = cli("serve", "python/tests.environments:Countdown", "--listen=127.0.0.1:0", "--metrics=0.0.0.0:0")
    assert refused.returncode == 1
    assert "ENVWIRE_TOKEN must be set" in refused.stderr


def test_status_names_replicas_that_differ_or_are_down():
    other_key = {"ENVWIRE_KEY": "another-key-" * 4}
    with serve(catalogue=CATALOGUE) as one, serve(catalogue=CATALOGUE, env=other_key) as other:
        shown = cli("status", f"{one.address},{other.address},{(down := free_address())}")
    assert shown.returncode == 1
    assert shown.stdout.count("serving") == 2
    assert f"no answer from {down}" in shown.stderr
    assert "differ in ENVWIRE_KEY" in shown.stderr


def test_status_does_not_pass_off_part_of_a_fleet_as_all_of_it(monkeypatch):
    with serve(catalogue=CATALOGUE, workers=1) as server:
        behind, channel = iter([server.address, free_address()]), Dialler.channel
        monkeypatch.setattr(Dialler, "channel", lambda self, library, *door: channel(self, library, next(behind)))
        statuses, errors = survey(Settings.parse("balancer:1", NO_CREDENTIALS, retry_seconds=0))
    assert (len(statuses), [type(error) for error in errors]) == (1, [envwire.Unavailable])


@pytest.mark.integration
@pytest.mark.parametrize("name", ["nginx", "haproxy"])
def test_status_finds_the_replicas_behind_a_balancer(name):
    with replicas(3) as servers, balancer(name, servers) as address:
        found = json.loads(cli("status", address, "--json").stdout)
        assert {port_of(each["replica"]["name"]) for each in found} == {port_of(each.address) for each in servers}
