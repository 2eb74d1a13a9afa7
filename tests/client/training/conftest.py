import pytest

import envwire
from tests.client.training.environments import CATALOGUE
from tests.support import serve


@pytest.fixture(scope="package")
def address():
    with serve(catalogue=CATALOGUE, workers=1) as server:
        yield server.address


@pytest.fixture(scope="package")
def client(address):
    with envwire.Client(address) as client:
        yield client
