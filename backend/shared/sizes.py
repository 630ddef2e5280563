"""Draw the sizes of the pools: as numbers, or as the ratios from which an engine derives them."""

import math
from collections.abc import Sequence

from slotsim.backend.shared.defaults import SCAN_TOKENS, crowd, slots_per_request, state_count
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import AUTO, CONFIG_TYPES, Config, Sim, has_host_cache

_TOKENS, _STATES = "max_total_tokens", "max_mamba_cache_size"
_STATE_RATIO, _WINDOW_RATIO = "mamba_full_memory_ratio", "swa_full_tokens_ratio"
_DRAFTS = "speculative_num_draft_tokens"
_LEAST_PAGES = 6
_LEAST_RATIO = 0.01
_MOST_TOKENS_BESIDE_HOST = 512
_WINDOWS = (16, 16, 4, 8, 32, 64)
_SPARE_STATES = (0, 0, 0, 0, 1, 2, 8)
_STATE_RATIOS = (0.1, 0.25, 0.5, 0.7, 1.0, 1.2, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 32.0)


def draw(draft: Draft, pools: Sequence[str]) -> None:
    """The model, its pages and its strategy are settled."""
    values, page_size = draft.values, int(draft.values.get("page_size", 1))
    if "mamba" in pools and _STATE_RATIO in values:
        draft.set(_STATES, lambda: AUTO)
    totals = (4096, 2048, 1024, 768, 512, 384, 256, *(() if "mamba" in pools else (192, 128)))
    if has_host_cache(values):  # Nothing is loaded back until the device has been full.
        totals = tuple(total for total in totals if total <= _MOST_TOKENS_BESIDE_HOST)
    if values.get("disaggregated"):  # A stray write does harm once its slots are taken again.
        totals = (*totals[-4:], *((192,) if "mamba" in pools else (96, 64)))
    least = _least_tokens(draft, pools, page_size) if {"swa", "mamba"} <= set(pools) else 0
    # A size counts one rank's tokens. Beside a small window pool, that one is to be the tight one.
    scale = 1 / values.get("dcp_size", 1)
    if "swa" in pools and 0 < (ratio := _fixed(draft, _WINDOW_RATIO, pools) or 1) < 0.5:
        scale = 0.5 / max(ratio, _LEAST_RATIO)
    least_pages = math.ceil(max(_LEAST_PAGES * max(scale, 1), least / page_size))
    pages = [max(int(total * scale) // page_size, least_pages) for total in totals]
    draft.choose(_TOKENS, [_with_states(draft, pools, count * page_size) for count in pages])
    if "mamba" in pools:
        _draw_states(draft, page_size)
    if "swa" in pools:
        draft.choose("sliding_window", _WINDOWS)
        draft.choose(_WINDOW_RATIO, (0.8, 1.0, 0.5))


def _least_tokens(draft: Draft, pools: Sequence[str], page_size: int) -> float:
    """With states, a request keeps the window behind its last checkpoint and all that follows.

    A window pool that cannot hold this and the way to the next checkpoint serves no long prompt.
    """
    window = draft.choose("sliding_window", _WINDOWS) or Sim().sliding_window
    # Not 0.8: an engine may take its general default for unset, and use the model's own.
    draft.choose(_WINDOW_RATIO, (0.75, 1.0, 0.5))
    ratio = max(_fixed(draft, _WINDOW_RATIO, pools) or 0, _LEAST_RATIO)
    return 2 * (max(int(window), page_size) + max(SCAN_TOKENS, page_size)) / ratio


def _fixed(draft: Draft, key: str, pools: Sequence[str]) -> float | None:
    """A ratio that will not be drawn, since it is held or is left to the engine."""
    if draft.can_draw(key):
        return None
    usual = 0.1 if {"swa", "mamba"} <= set(pools) else 0.8 if key == _WINDOW_RATIO else 0.9
    return float(draft.values.get(key, usual))


def _with_states(draft: Draft, pools: Sequence[str], tokens: int) -> int:
    """Enough tokens that a fixed ratio gives one request its states."""
    if "mamba" not in pools or draft.values.get(_STATES) != AUTO:
        return tokens
    ratio = _fixed(draft, _STATE_RATIO, pools)
    while ratio and ratio >= _LEAST_RATIO and _count(draft, tokens, ratio) < _share(draft):
        tokens *= 2
    return tokens


def _draw_states(draft: Draft, page_size: int) -> None:
    intervals = (64, 64, 128, 128, 256)
    draft.choose("mamba_track_interval", [math.lcm(each, page_size) for each in intervals])
    running = draft.values.get("max_running_requests")
    if draft.can_draw(_STATES if draft.values.get(_STATES) != AUTO else _STATE_RATIO):
        # Left to the engine, as many requests run as the states allow.
        running = draft.dice.pick((1, 1, 2, 2, 3, 4)) if running == AUTO else running
    least = _share(draft) * crowd({"max_running_requests": running or AUTO})
    if draft.choose(_STATES, [least + spare for spare in _SPARE_STATES]) == AUTO:
        tokens = int(draft.values.get(_TOKENS, 4096))
        enough = [ratio for ratio in _STATE_RATIOS if _count(draft, tokens, ratio) >= least]
        draft.choose(_STATE_RATIO, enough[:1] or _STATE_RATIOS[-1:])


def _config(draft: Draft) -> Config:
    return {key: value for key, value in draft.values.items() if key in CONFIG_TYPES}


def _share(draft: Draft) -> int:
    sim = Sim(skip_decode_lock=draft.values.get("skip_decode_lock", False))
    return slots_per_request(sim, _config(draft))


def _count(draft: Draft, tokens: int, ratio: float) -> int:
    config = _config(draft)
    if "speculative_algorithm" in draft.values:  # Its drafts take states, even where unnumbered.
        config.setdefault(_DRAFTS, int(draft.values.get("speculative_num_steps", 11)) + 1)
    return state_count(config | {_TOKENS: tokens, _STATE_RATIO: ratio})
