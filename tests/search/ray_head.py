"""Start a Ray cluster on loopback, print its address, and stop when standard input closes.

The head has no CPU. One other node has two and claims a GPU, and a line of input ends that node.
"""

import sys

import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

# Even with usage statistics off, Ray's API server asks cloud metadata addresses where it runs.
Node.start_api_server = lambda *_, **__: None

context = ray.init(
    "local",
    num_cpus=0,
    num_gpus=0,
    include_dashboard=False,
    object_store_memory=100 << 20,
    _node_ip_address="127.0.0.1",
    _temp_dir=sys.argv[1],
)
address = context.address_info["gcs_address"]
settings = RayParams(
    gcs_address=address,
    node_ip_address="127.0.0.1",
    num_cpus=2,
    num_gpus=1,
    object_store_memory=100 << 20,
    include_log_monitor=False,
    node_manager_port=0,
    dashboard_agent_listen_port=None,
    temp_dir=sys.argv[1],
)
node = Node(settings, head=False)
ray.get(ray.remote(lambda: None).remote())
print(address, flush=True)
sys.stdin.readline()
node.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)
sys.stdin.read()
ray.shutdown()
