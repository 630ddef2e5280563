"""Start a Ray cluster on loopback, print its address, and stop when standard input closes."""

import sys

import ray
from ray._private.node import Node

# Even with usage statistics off, Ray's API server asks cloud metadata addresses where it runs.
Node.start_api_server = lambda *_, **__: None

context = ray.init(
    "local",
    num_cpus=2,
    num_gpus=0,
    include_dashboard=False,
    object_store_memory=100 << 20,
    _node_ip_address="127.0.0.1",
    _temp_dir=sys.argv[1],
)
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
