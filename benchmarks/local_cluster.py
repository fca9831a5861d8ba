"""A real Ray cluster of several nodes on this machine, for the benchmark and the tests."""

import os
import secrets
import socket
import tempfile
from contextlib import contextmanager
from unittest import mock

NODE = {"num_cpus": 1, "object_store_memory": 100_000_000}


def require_no_way_out():
    """Ray looks up outside addresses, whatever it is told."""
    # A new namespace may list tunnel devices, which are down and lead nowhere.
    idle = ("lo", "tunl0", "sit0", "ip6tnl0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6gre0")
    if others := [name for _, name in socket.if_nameindex() if name not in idle]:
        raise RuntimeError(f"Ray is not started where there is a network ({others[0]}). Use: .ci/offline COMMAND")


@contextmanager
def local_cluster(nodes=2):
    """Each node has one CPU. Processes that are started inside the block can join it."""
    require_no_way_out()
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        settings = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),  # or Ray leaves one in the home folder
        }
        with mock.patch.dict(os.environ, settings):
            from ray.cluster_utils import Cluster

            cluster = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
            try:
                for _ in range(nodes - 1):
                    cluster.add_node(**NODE)
                yield cluster
            finally:
                cluster.shutdown()
