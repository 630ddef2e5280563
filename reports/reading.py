"""What a log says is wrong, for the terminal and as JSON."""

from collections.abc import Iterator
from typing import Any

import msgspec
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from slotsim.scenarios.logs.reading import Boot, PoolSum, Reading, Sighting, Traffic
from slotsim.scenarios.scenario import FORMAT
from slotsim.scenarios.settings import CONFIG_TYPES, Value

_STYLES = {"balanced": "bold green", "unknown": "bold yellow"}
_MOST_IDS = 20
_MOST_BOOTS = 12
_ALSO_SHOWN = ("speculative_algorithm", "schedule_policy", "disaggregation_mode", "tp_size")


def reading_json(reading: Reading) -> dict[str, Any]:
    """The chosen boot's keys at the top, and every boot's under `boots`."""
    chosen = _boot_json(reading.boot)
    return {
        "format": FORMAT,
        **chosen,
        "notes": [*chosen["notes"], *reading.notes],
        "boot": reading.chosen + 1,
        "boots": [{"starts_at_line": boot.line, **_boot_json(boot)} for boot in reading.boots],
    }


def _boot_json(boot: Boot) -> dict[str, Any]:
    return {
        **_sighting_json(boot.sighting),
        "leaked_ids": None if boot.leaked_ids is None else list(boot.leaked_ids),
        "config": boot.config,
        "model": boot.model,
        "release": boot.release,
        "traffic": msgspec.to_builtins(boot.traffic),
        "trail": msgspec.to_builtins(list(boot.trail)),
        "others": [_sighting_json(other) for other in boot.others],
    }


def _sighting_json(sighting: Sighting) -> dict[str, Any]:
    message = sighting.message
    return {
        "verdict": message.verdict,
        "pool": message.pool,
        "delta": message.delta,
        "message": message.summary,
        "pools": {
            one.pool: {
                "total": one.total,
                **dict(one.terms),
                "delta": one.delta,
                "leaked_ids": None if one.leaked_ids is None else list(one.leaked_ids),
            }
            for one in message.sums
        },
        "notes": list(message.notes),
        "missing": list(message.missing),
        "line": sighting.line or None,
        "repeats": sighting.repeats,
        "ranks": list(sighting.ranks),
    }


def print_reading(console: Console, reading: Reading) -> None:
    boot = reading.boot
    print_verdict(console, boot)
    if boot.trail:
        console.print("\ntrail of the lost slots:", markup=False)
        for entry in boot.trail:
            print_indented(console, f"line {entry.line}  {entry.text}")
    console.print()
    for label, text in _facts(reading):
        console.print(Text.assemble((f"{label}: ", "bold"), text))
    if len(reading.boots) > 1:
        console.print(f"\n{len(reading.boots)} boots (choose one with --boot N):", markup=False)
        for row in _boot_rows(reading):
            print_indented(console, row)


def print_verdict(console: Console, boot: Boot) -> None:
    """The verdict, the sums behind it, and what limits it."""
    message = boot.message
    style = _STYLES.get(message.verdict, "bold red")
    console.print(Text.assemble((f"{message.verdict}:", style), " ", message.summary))
    width = max((len(one.pool) for one in message.sums), default=0)
    for one in message.sums:
        print_indented(console, f"{one.pool:<{width}}  {_equation(one)}")
        if one.leaked_ids:
            more = ", ..." if len(one.leaked_ids) > _MOST_IDS else ""
            ids = ", ".join(map(str, one.leaked_ids[:_MOST_IDS]))
            print_indented(console, f"{'':<{width}}  lost ids: {ids}{more}")
    for note in message.notes:
        print_indented(console, note)
    for what in message.missing:
        print_indented(console, f"missing: {what}")


def print_indented(console: Console, text: str) -> None:
    console.print(Padding(Text(text), (0, 0, 0, 2), expand=False))


def format_settings(settings: dict[str, Value]) -> str:
    """As `--set` takes them."""
    return " ".join(
        f"{key}={str(value).lower() if isinstance(value, bool) else value}"
        for key, value in settings.items()
    )


def _equation(one: PoolSum) -> str:
    terms = " ".join(
        f"{'-' if value < 0 else '+'} {abs(value):,} {name}"
        for name, value in one.terms
        if value or name == "available"
    ).removeprefix("+ ")
    if one.delta is None or one.total is None:
        total = "" if one.total is None else f", of {one.total:,}"
        return f"{terms or 'no terms'}{total}: no sum"
    outcome = f"{one.delta:+,}" if one.delta else "balances"
    return f"{terms} = {one.total + one.delta:,} of {one.total:,}: {outcome}"


def _facts(reading: Reading) -> Iterator[tuple[str, str]]:
    boot = reading.boot
    if boot.sighting.repeats:
        yield "seen", _place(boot.sighting)
    for other in boot.others:
        yield "also", f"{other.message.summary} ({_place(other)})"
    yield "release", f"SGLang {boot.release}" if boot.release else "not in the log"
    if boot.model:
        yield "model", boot.model
    shown = {
        key: value
        for key, value in boot.config.items()
        if value is not False and (key in CONFIG_TYPES or key in _ALSO_SHOWN or value is True)
    }
    rest = len(boot.config) - len(shown)
    more = f" ({rest} more with --json)" if rest else ""
    yield "config", (format_settings(shown) + more).strip() or "not in the log"
    if traffic := _traffic(boot.traffic):
        yield "traffic", traffic
    for note in reading.notes:
        yield "note", note


def _place(sighting: Sighting) -> str:
    parts = [f"line {sighting.line:,}"]
    if sighting.repeats > 1:
        parts.append(f"{sighting.repeats:,} times")
    if len(sighting.ranks) > 4:
        parts.append(f"on {len(sighting.ranks)} ranks")
    elif sighting.ranks:
        parts.append(f"on {' and '.join(sighting.ranks)}")
    return ", ".join(parts)


def _traffic(traffic: Traffic) -> str:
    parts = {
        "prefill batches {:,}": traffic.prefill_batches,
        "prefix hits {:.0%}": traffic.prefix_hit_share,
        "longest prefill {:,}": traffic.longest_prefill_tokens,
        "most running {:,}": traffic.most_running,
        "most queued {:,}": traffic.most_queued,
        "aborts {:,}": traffic.aborts,
        "retractions {:,}": traffic.retractions,
        "session events {:,}": traffic.sessions,
        "flushes {:,}": traffic.flushes,
    }
    return ", ".join(template.format(value) for template, value in parts.items() if value)


def _boot_rows(reading: Reading) -> Iterator[str]:
    first = max(len(reading.boots) - _MOST_BOOTS, 0)
    if first:
        yield f"({first} earlier)"
    for index, boot in enumerate(reading.boots[first:], first):
        mark = "  <- shown" if index == reading.chosen else ""
        what = boot.message.summary if boot.sighting.repeats else "no pool fault"
        yield f"{index + 1}  from line {boot.line:,}: {what}{mark}"
