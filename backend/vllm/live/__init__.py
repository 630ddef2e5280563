"""A whole vLLM server: its launch command and its HTTP routes. None is booted on a CPU."""

from slotsim.backend.live.serving import Serving
from slotsim.backend.vllm.live.launch import launch
from slotsim.backend.vllm.live.wire import VllmWire

SERVING = Serving(wire=VllmWire, launch=launch)
