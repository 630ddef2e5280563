"""Waits to plant in SGLang's Mamba allocator. The worker that has SGLang imports this."""

from sglang_backend.planted import edited

from slotsim.sim.blame import examine

ALLOCATOR = "mem_cache.allocator.mamba:MambaSlotAllocator"
TAKE = (f"{ALLOCATOR}._do_alloc", r"self\.free_slots\[:need_size\]")
WAITS = {
    "scalar": (*TAKE, "self.free_slots[:need_size] + 0 * self.free_slots[0].item()"),
    "list": (*TAKE, "self.free_slots[list(range(need_size))]"),
    "back": (
        f"{ALLOCATOR}.free",
        r"free_index\)\)",
        "torch.tensor(free_index.tolist(), device=self.device)))",
    ),
}


def run_with_wait(edit, scenario, engine):
    with edited(*edit):
        return examine(engine, scenario)
