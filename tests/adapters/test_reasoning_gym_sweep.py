"""Every data set, in a worker and inline."""

import pytest

import envwire
from envwire_adapters import reasoning_gym as adapter
from tests.support import serve

pytestmark = pytest.mark.integration

NO_KNOWN_SOLUTION = {"boxnet", "rush_hour"}
JUNK = ["banana", "nan", "[[", "{}", '[{"a": 1}]', "\0", "1/0", "1e999999999", "(" * 5000, "9" * 5000]


@pytest.fixture(scope="module")
def client():
    ids = [f"reasoning_gym/{name}" for name in adapter.names()]
    with serve(*ids, workers=1) as server, envwire.Client(server.address) as client:
        yield client


@pytest.mark.parametrize("name", adapter.names())
def test_data_set(name, client, tmp_path):
    served = client.env(f"reasoning_gym/{name}")
    local = adapter.find(name)()
    marker = tmp_path / "marker"
    references = 0
    try:
        for task in range(3):
            state = served.reset(task=task)
            assert state.observation.text == local.reset(task, 0).observation
            for action in local.reference(task, 0) or ():
                references += 1
                assert served.step(state, action).success
    finally:
        local.close()
    assert references or name in NO_KNOWN_SOLUTION
    for empty in ("", " \n", "<answer></answer>", r"\boxed{}", "Answer:"):
        assert served.step(state, empty).rewards.total == 0
    for junk in [*JUNK, f"open({str(marker)!r}, 'w')"]:
        result = served.step(state, f"<answer>{junk}</answer>")
        assert result.success is False, junk
        assert set(result.info) <= {"grading_timeout"}
    assert not marker.exists()
