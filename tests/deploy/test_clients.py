"""The clients in examples/clients, built from the proto file alone."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import envwire
from tests.certificates import Authority
from tests.docs.pages import examples, shows
from tests.fleet.support import program
from tests.support import ROOT, serve

pytestmark = pytest.mark.integration

LAKE, TOKEN = "gymnasium/FrozenLake-v1", "the-right-token"
DEBIAN_GOPATH = Path("/usr/share/gocode")
PLAYED = """
main step 1: down, reward 0, done false
main step 2: down, reward 0, done false
main step 3: right, reward 0, done false
main step 4: right, reward 0, done false
main step 5: down, reward 0, done false
main step 6: right, reward 1, done true
branch step 2: right, reward 0, done true
"""


def build_node(folder):
    subprocess.run([program("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return [program("node"), folder / "play.js"]


def build_go(folder):
    """Against Debian's copies of the two modules, so that nothing is downloaded."""
    go, *_ = map(program, ["go", "protoc", "protoc-gen-go", "protoc-gen-go-grpc"])
    if not (DEBIAN_GOPATH / "src/google.golang.org/grpc").exists():
        pytest.skip("needs Debian's golang-google-grpc-dev")
    module = folder.parent / "gopath/src/example.com/play"
    module.parent.mkdir(parents=True)
    module.symlink_to(folder)
    variables = os.environ | {"GO111MODULE": "off", "GOPATH": f"{folder.parent}/gopath:{DEBIAN_GOPATH}"}
    for verb in (["generate"], ["vet"], ["build", "-o", "play"]):
        subprocess.run([go, *verb], cwd=folder, env=variables, check=True)
    return [folder / "play"]


@pytest.fixture(scope="module", params=["go", "node"])
def play(request, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    for folder in ("proto", "examples/clients"):
        shutil.copytree(ROOT / folder, checkout / folder)
    command = {"go": build_go, "node": build_node}[request.param](checkout / "examples/clients" / request.param)

    def run(server, token="", authority=""):
        address = server.address.replace("127.0.0.1", "localhost")
        variables = os.environ | {"ENVWIRE_TOKEN": token, "ENVWIRE_TLS_CA": authority}
        return subprocess.run([*command, address], env=variables, capture_output=True, text=True, timeout=150)

    return run


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def server(authority):
    variables = authority.server_variables() | {"ENVWIRE_TOKEN": TOKEN}
    with serve(LAKE, option="is_slippery=false", workers=1, env=variables) as server:
        yield server


def test_it_plays_and_branches_with_a_token_over_tls(play, server, authority):
    with envwire.Client(server.address, token=TOKEN, tls_ca=authority.ca) as client:
        opening = client.env(LAKE).reset(seed=1).observation.text
    run = play(server, TOKEN, authority.ca)
    assert (run.returncode, run.stdout) == (0, opening + PLAYED), run.stderr


def test_it_plays_with_neither(play):
    with serve(LAKE, option="is_slippery=false", workers=1) as server:
        printed = play(server).stdout
    assert printed.endswith(PLAYED)
    [shown] = (each.text for each in examples("docs/other-languages.md") if each.language == "text")
    assert shows(printed, shown)


@pytest.mark.parametrize("token", ["", "a-wrong-token"])
def test_it_is_refused_without_the_token(play, server, authority, token):
    run = play(server, token, authority.ca)
    assert (run.returncode, run.stdout) == (1, "")
    assert "unauthenticated" in run.stderr.lower()


def test_it_refuses_a_certificate_from_another_authority(play, server, tmp_path):
    run = play(server, TOKEN, Authority(tmp_path, "stranger").ca)
    assert (run.returncode, run.stdout) == (1, "")
    assert "certificate" in run.stderr
