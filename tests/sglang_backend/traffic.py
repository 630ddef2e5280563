"""Scenarios that between them use every event and feature that SGLang has."""

import slotsim
from slotsim.scenarios.validate import scenario_from

EVERY_EVENT = """
events = [
  { do = "submit", id = "warm", prompt = "42*128", generate = 2 },
  { do = "finish", id = "warm" },
  { do = "submit", id = "hit", prompt = "42*128 43*190", generate = 12 },
  { do = "refuse", id = "hit" },
  { do = "submit", id = "twin", prompt = "42*128 44*20", generate = 30 },
  { do = "decode", id = "twin" },
  { do = "retract" },
  { do = "submit", id = "hit 2", prompt = "999999*60", generate = 40, stop = [10] },
  { do = "submit", id = "HEALTH_CHECK", prompt = "0*150", generate = 200 },
  { do = "decode", id = "HEALTH_CHECK" },
  { do = "pause" },
  { do = "wait", rounds = 2 },
  { do = "resume" },
  { do = "decode", id = "HEALTH_CHECK" },
  { do = "abort", id = "HEALTH_CHECK" },
  { do = "finish", id = "twin" },
  { do = "open", session = "chat" },
  { do = "submit", id = "ask", session = "chat", prompt = "7*70", generate = 3 },
  { do = "finish", id = "ask" },
  { do = "submit", id = "ask again", session = "chat", prompt = "8*9", generate = 3 },
  { do = "finish", id = "ask again" },
  { do = "close", session = "chat" },
  { do = "evict", pool = "kv", count = 64 },
  { do = "wait", rounds = 45 },
  { do = "flush" },
]

[config]
chunked_prefill_size = 128
mamba_track_interval = 64
enable_streaming_session = true
"""

EXPECTED_SITUATIONS = {
    "prefix-hit",
    "refusal",
    "chunked-prefill",
    "retraction",
    "pause",
    "abort-running",
    "session-turn",
    "session-close",
    "eviction-kv",
    "flush",
}


def every_event():
    return slotsim.loads(EVERY_EVENT)


def scenario(*events, sim=None, **config):
    return scenario_from({"events": list(events), "sim": sim or {}, "config": config})


def submit(name, prompt, generate=3, **fields):
    return {"do": "submit", "id": name, "prompt": prompt, "generate": generate, **fields}


def finish(name):
    return {"do": "finish", "id": name}
