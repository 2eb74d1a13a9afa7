"""The Kubernetes files, built by Kustomize and checked against Kubernetes' own schemas. No cluster runs them."""

import argparse
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from envwire import wire
from envwire.cli import serve
from envwire_server.config import load_config
from tests.fleet.support import program
from tests.support import ROOT

pytestmark = pytest.mark.integration
FOLDER = ROOT / "deploy/kubernetes"
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def build(tmp_path, *components):
    folder = shutil.copytree(FOLDER, tmp_path / "kubernetes", ignore=shutil.ignore_patterns("secrets"))
    (folder / "secrets").mkdir()
    for name in ("key", "token"):
        (folder / "secrets" / name).write_text(name * 20)
    kustomization = folder / "kustomization.yaml"
    for name in components:
        kustomization.write_text(kustomization.read_text().replace(f"# - {name}", f"- {name}"))
    return list(yaml.safe_load_all(subprocess.check_output([program("kubectl"), "kustomize", folder])))


def the(kind, objects):
    (found,) = [each for each in objects if each["kind"] == kind]
    return found["spec"]


@pytest.mark.parametrize("version", ["1.32", "1.37"])
@pytest.mark.parametrize("components", [(), ("tls", "queue-scaling")])
def test_every_object_fits_its_schema(tmp_path, components, version):
    objects = build(tmp_path, *components)
    assert len(objects) == 7
    for each in objects:
        kubernetes_validate.validate(each, version, strict=True)
    assert len(the("HorizontalPodAutoscaler", objects)["metrics"]) == (2 if components else 1)

    the("Deployment", objects)["template"]["spec"]["containers"][0]["livenessProbe"]["periodSecond"] = 1
    with pytest.raises(kubernetes_validate.ValidationError, match="periodSecond"):
        [kubernetes_validate.validate(each, version, strict=True) for each in objects]


@pytest.mark.parametrize("components", [(), ("tls",)])
def test_the_objects_agree_with_each_other_and_with_the_server(tmp_path, components):
    objects = build(tmp_path, *components)
    template = the("Deployment", objects)["template"]
    pod, labels = template["spec"], template["metadata"]["labels"]
    (container,) = pod["containers"]
    assert (
        the("Service", objects)["selector"] == the("PodDisruptionBudget", objects)["selector"]["matchLabels"] == labels
    )
    secrets = {each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "Secret"}
    given = [name for source in container["envFrom"] for name in secrets[source["secretRef"]["name"]]]
    assert given == ["ENVWIRE_KEY", "ENVWIRE_TOKEN"]

    serve.configure(parser := argparse.ArgumentParser())
    assert parser.parse_args(container["args"]).grace + 5 <= pod["terminationGracePeriodSeconds"]
    pools = load_config([], catalogue=FOLDER / "catalogue.toml").pools
    assert sum(pool.workers for pool in pools) < int(container["resources"]["requests"]["cpu"])

    health_check = re.search(r"HEALTHCHECK .* CMD (.*)", (ROOT / "deploy/Dockerfile").read_text())[1]
    handlers = {"exec": {"command": yaml.safe_load(health_check)}, "grpc": {"port": 50051, "service": wire.SERVICE}}
    wanted = "exec" if components else "grpc"
    for probe in PROBES:
        assert {name: container[probe][name] for name in handlers.keys() & container[probe].keys()} == {
            wanted: handlers[wanted]
        }
