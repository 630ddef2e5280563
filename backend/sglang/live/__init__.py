"""A whole SGLang server: its launch command, its HTTP routes, and a boot on this CPU."""

from slotsim.backend.live.serving import Serving
from slotsim.backend.sglang.live import boot, launch
from slotsim.backend.sglang.live.wire import SGLangWire

SERVING = Serving(
    wire=SGLangWire, launch=launch.launch, unsendable=launch.unsendable, booter=boot.BOOTER
)
