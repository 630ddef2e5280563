"""Small, crowded scenarios that use every event and key, independent of slotsim's own generator."""

import random

from msgspec.structs import replace

from slotsim.scenarios import events
from slotsim.scenarios.latencies import Latencies
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import Sim

SHARES = {"no_buffer": 3, "extra_buffer": 5, "extra_buffer_lazy": 4}


def draw_scenario(seed):
    draw = random.Random(seed)
    sim, config = draw_settings(draw)
    kinds = [kind for kind in KINDS if draw.random() < 0.6] + ["submit"] * 5 + ["wait"] * 3
    script, names = [events.Open("s0"), events.Open("s1")], []
    for _ in range(draw.randint(5, 50)):
        script.append(draw_event(draw, draw.choice(kinds) if names else "submit", names, sim))
    return Scenario(events=tuple(script), sim=sim, config=config)


def with_host_tier(seed):
    """The same traffic twice over, so that its prompts come back."""
    draw, scenario = random.Random(seed), draw_scenario(seed)
    times = {lane: tuple(draw.choices([0, 2, 9, 60], k=2)) for lane in ("load", "write")}
    model = scenario.sim.model.replace("swa", "full")
    config = {
        "enable_hierarchical_cache": True,
        "enable_int8_mamba_checkpoint": False,
        "hicache_ratio": draw.choice([0.5, 1.0, 3.0]),
    }
    first = [event for event in scenario.events if getattr(event, "pool", None) != "swa"]
    again = [replace(each, id=f"{each.id}b") if hasattr(each, "id") else each for each in first]
    return Scenario(
        events=(*first, events.Evict("kv", 400), *again[2:]),
        sim=replace(scenario.sim, model=model, latency_ms=Latencies(**times)),
        config=scenario.config | config,
    )


def draw_settings(draw):
    model = draw.choice(["mamba", "mamba", "mamba", "swa", "full"])
    strategy = draw.choice(list(SHARES))
    page_size = 1 if strategy == "no_buffer" else draw.choice([1, 1, 2, 4])
    overlap = {"no_buffer": False, "extra_buffer_lazy": True}.get(strategy, draw.random() < 0.7)
    sim = Sim(
        model=model,
        sliding_window=draw.choice([2, 5, 16]),
        max_uncached_tokens=draw.choice([None, None, 12]),
        accept=draw.choice([(), (0, 2, 1)]),
        skip_decode_lock=draw.random() < 0.3,
    )
    share = SHARES[strategy]
    if strategy != "no_buffer":
        share -= sim.skip_decode_lock + (not overlap)
    running = draw.randint(1, 4)
    config = {
        "mamba_radix_cache_strategy": strategy,
        "max_mamba_cache_size": share * running + draw.choice([0, 0, 1, 6]),
        "mamba_track_interval": draw.choice([4, 8, 16]),
        "max_running_requests": running,
        "max_total_tokens": draw.choice([12, 40, 64, 100, 400]),
        "page_size": page_size,
        "chunked_prefill_size": draw.choice([-1, 4, 8, 20]),
        "disable_overlap_schedule": not overlap,
        "enable_streaming_session": True,
        "enable_mixed_chunk": draw.random() < 0.4,
        "enable_priority_scheduling": draw.random() < 0.4,
        "enable_int8_mamba_checkpoint": draw.random() < 0.2,
    }
    if draw.random() < 0.3:
        config["speculative_num_draft_tokens"] = draw.randint(2, 4)
    if draw.random() < 0.2:
        config["max_queued_requests"] = draw.randint(1, 3)
    return sim, config


KINDS = [
    *["turn", "turn", "finish", "abort", "refuse", "evict", "retract"],
    *["drop", "flush", "pause", "resume", "open", "close"],
]


def draw_event(draw, kind, names, sim):
    session = draw.choice(["s0", "s1"])
    if kind in ("submit", "turn"):
        names.append(f"r{len(names)}")
        runs = [f"{draw.randint(1, 2)}*{draw.choice([1, 3, 4, 8, 9])}" for _ in range(3)]
        return events.Submit(
            names[-1],
            " ".join(runs[: draw.randint(1, 3)]),
            draw.choice([1, 1, 2, 5, 12, 30]),
            session=session if kind == "turn" else None,
            priority=draw.choice([None, 0, 20, 40]),
            stop=draw.choice([(), (), (10, 11)]),
        )
    recent = draw.choice(names[-2:])
    return {
        "wait": events.Wait(rounds=draw.randint(1, 6)),
        "finish": events.Finish(recent),
        "abort": events.Abort(recent),
        "refuse": events.Refuse(recent, draw.choice(["budget", "schedule", "gate"])),
        "evict": events.Evict(draw.choice(["kv", sim.model.replace("full", "kv")]), 5),
        "retract": events.Retract(),
        "drop": events.Drop(),
        "flush": events.Flush(),
        "pause": events.Pause(draw.choice(["retract", "in_place"])),
        "resume": events.Resume(),
        "open": events.Open(session),
        "close": events.Close(session),
    }[kind]
