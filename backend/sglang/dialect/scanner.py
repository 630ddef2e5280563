"""Find the engine's phrases in a page of the log, in order, and hand each to its reader."""

import re

from slotsim.backend.sglang.dialect.arguments import add
from slotsim.backend.sglang.dialect.balances import Balances, Check, Context, judge
from slotsim.backend.sglang.dialect.boot import BootNotes
from slotsim.backend.sglang.dialect.command import LAUNCHER
from slotsim.backend.sglang.dialect.crashes import read_crash
from slotsim.backend.sglang.dialect.errors import REACH_CHARACTERS, errors_in, read_error
from slotsim.backend.sglang.dialect.roles import with_roles
from slotsim.backend.sglang.dialect.served import variables_in
from slotsim.backend.sglang.dialect.sums import pool_of
from slotsim.scenarios.logs.arguments import parse_arguments
from slotsim.scenarios.logs.launch.choice import Commands
from slotsim.scenarios.logs.reading import Boot, TrailLine
from slotsim.scenarios.logs.scanning import Handler, Match, PhraseScanner
from slotsim.scenarios.logs.skim import Block, squeeze
from slotsim.scenarios.logs.tracebacks import BEGINNING, EXCEPTION, FRAME

_SAMPLED_FIELDS = 24
_TRAIL_CHARACTERS = 300
_COUNT = r"(\d{1,18})"
_CUES = (
    b"leakdetected",
    b"leaked_",
    b"evictable",
    b"outofmemory.",
    b"cannotalloc",
    b"notenoughspace",
    b"doublefree",
    b"use-after-free",
    b"outofbounds",
    b"server_args=",
    b"launch_server",
    b"sglangserve",
    b"assertionerror",
    b"runtimeerror",
    b"checkerror",
    b"isallocated",
    b"max_total_num",
    b"cacheinitialized",
    b"station=",
    b"traceback(",
    b"watchdogtimeout",
)


class Scanner(PhraseScanner):
    def __init__(self) -> None:
        self._boots: list[BootNotes] = []
        self._boot = BootNotes(1)
        self._balances = Balances(self._see_check)
        self._metered = self._number_end = 0
        self._torn = False
        super().__init__(LAUNCHER, _CUES)

    def _phrases(self) -> dict[str, Handler]:
        return {
            r"server_args = \{|serverargs\(": self._arguments,
            rf"mamba cache is allocated\. max_mamba_cache_size: {_COUNT}": self._mamba_pool,
            rf"kv cache is allocated\.[^#]{{0,80}}#tokens: {_COUNT}": self._kv_pool,
            r"use sliding window memory pool": self._window_pool,
            rf"max_running_requests is capped to {_COUNT}": self._cap,
            rf"max_total_num_tokens={_COUNT}, (?:chunked_prefill_size=(-?\d{{1,18}}|none), )?"
            rf"max_prefill_tokens=\d+(?:, max_running_requests={_COUNT})?": self._ready,
            r"hybrid_swa=(true|false) hybrid_ssm=(true|false)": self._tree,
            r"tree core: (rust)?unifiedtreecore": self._tree_core,
            r"available mamba:": lambda _: self._boot.models.add("mamba"),
            r"available swa(?: tokens)?:": lambda _: self._boot.models.add("swa"),
            r"req_to_token_pool memory leak detected|memory pool leak detected": self._rows_lost,
            rf"mem leak detected! total_tokens={_COUNT} vs [a-z_.]+={_COUNT}": self._old_busy,
            r"leak detected": self._headline,
            r"mem check \(busy\)": lambda match: self._announce("routine", match),
            r"scheduler debug info|cur_batch\w*\.(?:reqs|batch_size\(\))=": self._dump,
            r"watchdog timeout": lambda match: self._balances.blame_watchdog(self._line(match)),
            r"\[([\w=.-]{1,32})\] (?=total|expected|avail|(unified ring))": self._tag,
            r"= (?P<digits>-?\d{1,3}(?:[,_]\d{3}){1,5}(?!\d)|-?\d{1,18})"
            r"(?P<fraction>\.\d|\.\.\.|[\d]|[kmg]b?\b|e\+\d|\s\d{3}\b,)?": self._number,
            rf"available req slots={_COUNT}, total slots={_COUNT}": self._old_rows,
            r"rows=\{((?:'[a-z]{1,20}': \d{1,18},? ){1,12})\}": self._row_states,
            r"leaked_(full|mamba|swa)_pages=[{\[]([\d,\s]{0,60000})[}\]]": self._ids,
            r"slack_allowed=true": self._slack,
            FRAME: self._frame,
            BEGINNING: self._tracebacks.begin,
            EXCEPTION: self._exception,
            r"rid=(?<![a-z_.]rid=)|station=|leak_owners=": self._station,
        }

    def _handlers_for(self, lower: str) -> dict[re.Pattern[str], Handler]:
        return self._handlers | dict.fromkeys(errors_in(lower), self._error)

    def _skip(self, block: Block) -> None:
        if block.cued:
            self._balances.abandon()
            self._torn = True
        self._boot.meter.add(block.squeezed, fields=_SAMPLED_FIELDS)

    def _leave(self, end: int) -> None:
        self._measure(end)
        self._metered, self._number_end = 0, max(self._number_end - end, 0)

    def _finish(self) -> list[Boot]:
        self._balances.finish()
        boots = [*self._boots, self._boot]
        commands = Commands(self.excerpt)
        chosen = commands.of_boots([(one.line, one.failed_at) for one in boots])
        for boot, command in zip(boots, chosen, strict=True):
            boot.command = command
        return with_roles(boots, commands, variables_in(self.excerpt.lines))

    def _measure(self, end: int) -> None:
        text = self._page.lower[self._metered : end]
        self._boot.meter.add(squeeze(text.encode()))
        self._boot.clues.add(text)
        for line, below in self._page.lines_with("sglang", self._metered, end):
            self._boot.clues.add_line(line, below)
        self._metered = end

    def _booting(self, match: Match, *, again: bool = False) -> BootNotes:
        """The boot that a start-up line belongs to: a new one, if this one is past that."""
        self._balances.finish()
        self._measure(max(self._metered, self._line(match).start))
        boot, line = self._boot, self._line(match)
        if again or boot.served or line.rank in boot.ready_ranks:
            self._boots.append(boot)
            self._boot = BootNotes(line.number)
        return self._boot

    def _arguments(self, match: Match) -> int | None:
        arguments, end = parse_arguments(self._page, match.end(), add, stop="max_total_num_tokens")
        if not arguments.config and not arguments.other_names:
            return None
        # Each node of one server prints the same line before any pool is built.
        before = self._boot.arguments
        again = bool(self._boot.effective or (before and before.config != arguments.config))
        self._booting(match, again=again).arguments = arguments
        return end

    def _mamba_pool(self, match: Match) -> None:
        boot = self._booting(match)
        boot.effective.setdefault("max_mamba_cache_size", int(match[1]))
        boot.models.add("mamba")

    def _kv_pool(self, match: Match) -> None:
        # Every rank prints it, and so does a draft model. The ready line has the last word.
        self._booting(match).effective.setdefault("max_total_tokens", int(match[1]))

    def _window_pool(self, match: Match) -> None:
        self._booting(match).models.add("swa")

    def _cap(self, match: Match) -> None:
        self._booting(match).effective["max_running_requests"] = int(match[1])

    def _ready(self, match: Match) -> None:
        boot = self._booting(match)
        boot.ready_ranks.add(self._line(match).rank)
        names = ("max_total_tokens", "chunked_prefill_size", "max_running_requests")
        for name, text in zip(names, match.groups(), strict=True):
            if text not in (None, "none"):
                boot.effective[name] = int(text)

    def _tree(self, match: Match) -> None:
        window, state = (flag == "true" for flag in match.groups())
        self._boot.models.add("mamba" if state else "swa" if window else "full")
        if window:
            self._boot.models.add("swa")

    def _tree_core(self, match: Match) -> None:
        self._boot.tree_core = "rust" if match[1] else "python"

    def _announce(self, context: Context, match: Match, pool: str | None = None) -> None:
        self._balances.announce(context, self._line(match), pool)
        self._torn, self._number_end = False, match.end()

    def _headline(self, match: Match) -> None:
        before = self._page.lower[max(match.start() - 24, 0) : match.start()].replace(" ", "")
        if before.endswith("poolmem"):
            self._announce("busy", match)
        elif before.endswith(("pool", "poolmemory", "allocatormemory")):
            self._announce("idle", match)

    def _rows_lost(self, match: Match) -> None:
        self._announce("idle", match, "req")

    def _dump(self, match: Match) -> None:
        self._announce("watchdog", match)

    def _tag(self, match: Match) -> None:
        tally = self._balances.tag(match[1], self._line(match))
        self._number_end = match.end()
        if match[2]:
            tally.excuse = "a ring for each request, which the engine does not balance."

    def _number(self, match: Match) -> None:
        if not self._torn and self._balances.number(self._page, self._number_end, match):
            self._number_end = match.end()

    def _old_rows(self, match: Match) -> None:
        self._against_total("req", "available", match)

    def _old_busy(self, match: Match) -> None:
        self._announce("busy", match)
        self._against_total("kv", "accounted", match)

    def _against_total(self, pool: str, role: str, match: Match) -> None:
        tally = self._balances.tag(pool, self._line(match))
        tally.values |= {role: int(match[1]), "total": int(match[2])}

    def _row_states(self, match: Match) -> None:
        total = sum(map(int, re.findall(r"\d+", match[1])))
        self._balances.term("total", "rows", total, "req", self._line(match))
        self._number_end = match.end()

    def _ids(self, match: Match) -> None:
        if tally := self._balances.latest(pool_of(match[1])):
            tally.ids = tuple(map(int, re.findall(r"\d{1,18}", match[2])))

    def _slack(self, _: Match) -> None:
        if tally := self._balances.latest():
            tally.excuse = "the engine allows slack here, since its ranks count in other units."

    def _frame(self, match: Match) -> int:
        frame = self._tracebacks.frame(match)
        self._boot.frame(frame.function, frame.line)
        return match.start(1) + len(frame.function)

    def _exception(self, match: Match) -> int:
        thrown = self._tracebacks.exception(match.end())
        crash, guard = read_crash(thrown) if thrown else (None, None)
        if guard:
            self._boot.clues.add_guard(guard)
        if crash:
            self._balances.finish()
            self._boot.see(crash, self._line(match))
        return match.start()

    def _station(self, match: Match) -> None:
        line, end = self._line(match), self._page.line_end(match.start())
        entry = TrailLine(line.number, self._page.text[line.start : end])
        lines = self._boot.trail_lines
        if end - line.start <= _TRAIL_CHARACTERS and not (lines and lines[-1] == entry):
            lines.append(entry)

    def _error(self, match: Match) -> None:
        self._balances.finish()
        lower = self._page.lower
        preceding = lower[max(match.start() - 120, 0) : match.start()]
        following = lower[match.end() : match.end() + REACH_CHARACTERS]
        symptom = read_error(match.re, preceding, following)
        quoted = lower[match.start() - 1 : match.start()] in ('"', "'")
        self._boot.see(symptom, self._line(match), quoted=quoted)

    def _see_check(self, check: Check) -> None:
        decode_server = self._boot.given.config.get("disaggregation_mode") == "decode"
        decode_server = decode_server or self.excerpt.launches_a_decode_server
        self._boot.see(judge(check, decode_server=decode_server), check.line)
