"""A real Ray cluster on loopback."""

import os
from unittest import mock

import pytest

# Ray reads these when it is imported. The last keeps every address on loopback.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(scope="session")
def cluster():
    """One node, with room for three replicas."""
    import ray
    from ray.cluster_utils import Cluster

    del os.environ["ENVWIRE_KEY"]  # Replicas must get theirs from `serve`.
    cluster = Cluster(enable_token_auth=False)
    # Even with no dashboard and no usage stats, this process would ask the clouds' metadata addresses where it is.
    with mock.patch("ray._private.node.Node.start_api_server"):
        cluster.add_node(num_cpus=3, include_dashboard=False, no_monitor=True)
    try:
        ray.init(cluster.address)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()
