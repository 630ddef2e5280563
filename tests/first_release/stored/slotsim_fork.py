"""A fork that keeps one Mamba slot back, and declares that."""

from slotsim.backend.sglang.forks import register_holder


def keep_back():
    from sglang.srt.managers.scheduler import Scheduler

    real = Scheduler.run_event_loop

    def run_event_loop(scheduler):
        scheduler.reserve = scheduler.token_to_kv_pool_allocator.state_slots.alloc(1)
        return real(scheduler)

    Scheduler.run_event_loop = run_event_loop


def register():
    register_holder("reserve", "mamba", lambda scheduler: scheduler.reserve)
