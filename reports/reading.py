"""What a log says is wrong, for the terminal and as JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from rich.console import Group
from rich.text import Text

from slotsim.reports.console import plain_text, text
from slotsim.reports.junit import Case
from slotsim.scenarios.logs.pairs import servers_of
from slotsim.scenarios.logs.reading import Boot, LoggedTraffic, PoolSum, Reading, Sighting
from slotsim.scenarios.settings import CONFIG_TYPES, HOST_CACHE
from slotsim.scenarios.sides import split_key
from slotsim.scenarios.validate import SIM_KEYS
from slotsim.scenarios.writer import toml_value

_STYLES = {"balanced": "bold green", "unknown": "bold yellow"}
_MOST_IDS = 20
_MOST_BOOTS = 12
_ALSO_SHOWN = (
    "enable_",
    "disable_",
    "speculative_algorithm",
    "schedule_policy",
    "disaggregation_mode",
    "tp_size",
    "dcp_size",
    "context_length",
)
_SHOWN_OF: dict[str | None, tuple[str, ...]] = {
    "prefill": ("disaggregation_transfer", "optimistic_"),
    "decode": ("disaggregation_", "num_reserved_"),
}


def reading_cases(reading: Reading) -> list[Case]:
    symptom = reading.boot.symptom
    if reading.boot.faulty:
        return [Case(reading.name, failure=plain_text(show_reading(reading)))]
    return [Case(reading.name, skipped=symptom.summary if symptom.verdict == "unknown" else None)]


def reading_json(reading: Reading) -> dict[str, Any]:
    """The chosen boot's keys at the top, and every boot's under `boots`."""
    chosen = _boot_json(reading.boot)
    return {
        **chosen,
        "engine": reading.boot.engine or reading.engine,
        "notes": [*chosen["notes"], *reading.notes],
        "boot": reading.chosen + 1,
        "boots": [{"starts_at_line": boot.line, **_boot_json(boot)} for boot in reading.boots],
    }


def _boot_json(boot: Boot) -> dict[str, Any]:
    return {
        **_sighting_json(boot.sighting),
        "notes": [*boot.symptom.notes, *boot.notes],
        "leaked_ids": None if boot.leaked_ids is None else list(boot.leaked_ids),
        "config": boot.config,
        "implied": boot.implied,
        "model": boot.model,
        "tree_core": boot.tree_core,
        "release": boot.release,
        "traffic": msgspec.to_builtins(boot.traffic),
        "trail": msgspec.to_builtins(list(boot.trail)),
        **({"server": boot.role} if boot.role else {}),
        **({"peer": {"server": peer.role, "config": peer.config}} if (peer := boot.peer) else {}),
        "others": [_sighting_json(other) for other in boot.others],
    }


def _sighting_json(sighting: Sighting) -> dict[str, Any]:
    symptom = sighting.symptom
    return {
        "verdict": symptom.verdict,
        "pool": symptom.pool,
        "delta": symptom.delta,
        "message": symptom.summary,
        "exception": symptom.exception or None,
        "function": symptom.function or next(reversed(sighting.functions), None),
        "pools": {
            one.pool: {
                "total": one.total,
                **dict(one.terms),
                "delta": one.delta,
                "leaked_ids": None if one.leaked_ids is None else list(one.leaked_ids),
            }
            for one in symptom.sums
        },
        "notes": list(symptom.notes),
        "missing": list(symptom.missing),
        "line": sighting.line or None,
        "repeats": sighting.repeats,
        "ranks": list(sighting.ranks),
    }


def show_reading(reading: Reading) -> Group:
    boot = reading.boot
    lines = [*show_verdict(boot), Text()]
    if boot.trail:
        lines.append(text("trail of the lost slots:", "bold"))
        lines += [*(text(f"  line {entry.line}  {entry.text}") for entry in boot.trail), Text()]
    lines += [labelled(label, words) for label, words in _facts(reading)]
    if len(reading.boots) > 1:
        lines += [Text(), text(f"{len(reading.boots)} boots (choose with --boot N):", "bold")]
        lines += [text(f"  {row}") for row in _boot_rows(reading)]
    return Group(*lines)


def show_verdict(boot: Boot) -> list[Text]:
    """The verdict, the sums behind it, and what limits it."""
    symptom = boot.symptom
    width = max((len(one.pool) for one in symptom.sums), default=0)
    details = []
    for one in symptom.sums:
        details.append(f"{one.pool:<{width}}  {_equation(one)}")
        if one.leaked_ids:
            more = ", ..." if len(one.leaked_ids) > _MOST_IDS else ""
            ids = ", ".join(map(str, one.leaked_ids[:_MOST_IDS]))
            details.append(f"{'':<{width}}  lost ids: {ids}{more}")
    details += [*symptom.notes, *(f"missing: {what}" for what in symptom.missing)]
    headline = text(
        f"{symptom.verdict}: {symptom.summary}", _STYLES.get(symptom.verdict, "bold red")
    )
    return [headline, *(text(f"  {detail}") for detail in details)]


def labelled(label: str, words: str) -> Text:
    return Text.assemble(text(f"{label}: ", "bold"), text(words))


def telling(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Less the switches that all know and that are off. An engine's own may be on by default."""
    common = {*CONFIG_TYPES, *SIM_KEYS, HOST_CACHE}
    return {
        key: value
        for key, value in settings.items()
        if value is not False or split_key(key)[1] not in common
    }


def format_settings(settings: Mapping[str, object]) -> str:
    """As `--set` takes them."""
    return " ".join(
        f"{key}={value if isinstance(value, str) else toml_value(value)}"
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
        yield "also", f"{other.symptom.summary} ({_place(other)})"
    release = boot.release and f"{reading.engine} {boot.release}"
    yield "release", release or boot.engine or "not in the log"
    if boot.model:
        yield "model", boot.model
    for server in servers_of(boot):
        yield f"{server.role or ''} config".strip(), _config(server)
    if traffic := _traffic(boot.traffic):
        yield "traffic", traffic
    for note in (*boot.notes, *reading.notes):
        yield "note", note


def _config(boot: Boot) -> str:
    prefixes = _ALSO_SHOWN + ("hicache_",) * bool(boot.config.get(HOST_CACHE))
    prefixes += _SHOWN_OF.get(boot.role, ())
    is_short = boot.only_what_is_set
    shown = {
        key: value
        for key, value in boot.config.items()
        if is_short or (value is not False and (key in CONFIG_TYPES or key.startswith(prefixes)))
    }
    rest = len(boot.config) - len(shown)
    more = f" ({rest} more with --json)" if rest else ""
    return (format_settings(shown) + more).strip() or "not in the log"


def _place(sighting: Sighting) -> str:
    parts = [f"line {sighting.line:,}"]
    if sighting.symptom.server:
        parts.append(f"on the {sighting.symptom.server} server")
    if sighting.repeats > 1:
        parts.append(f"{sighting.repeats:,} times")
    if len(sighting.ranks) > 4:
        parts.append(f"on {len(sighting.ranks)} ranks")
    elif sighting.ranks:
        parts.append(f"on {' and '.join(sighting.ranks)}")
    return ", ".join(parts)


def _traffic(traffic: LoggedTraffic) -> str:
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
        what = boot.symptom.summary if boot.sighting.repeats else "no pool fault"
        yield f"{index + 1}  from line {boot.line:,}: {what}{mark}"
