"""Which SGLang wrote a log. It does not print its version, so this is mostly from its wording."""

import re

from slotsim.backend.sglang.dialect.command import published
from slotsim.backend.sglang.dialect.guards import Guard
from slotsim.scenarios.logs.prose import NEGATION, names_a_fault, says_it_works

Numbers = tuple[int, ...]

_VERSION = r"(\d{1,3}\.\d{1,3}\.\d{1,3}(?:\.post\d{1,2}|rc\d{1,2}|\.dev\d{1,8})?)(?!\.?\d)"
_IN_A_PATH = re.compile(rf"(?:/|sglang[-_])v?{_VERSION}/(?:python/)?sglang/srt/")
_STATED = re.compile(
    r"sglang(?:\[[\w,]+\])?(?:[ _.]{1,3}version_*\)?[\"']?)?"
    rf"(?:==|[-/@]|[\s:=|*`\"']{{1,60}}(?:is |version:? )?[\"'`]?)v?{_VERSION}"
)
_BESIDE = re.compile(
    rf"(?:\b(?:on|to|from|in|with|since|and|or|at|but|not)|->) v?(?=[01]\.){_VERSION}"
)
"""A bare number, in a sentence about SGLang."""
_OF_SGLANG = re.compile(
    r"sglang(?![-_]?[a-z])(?:[\s,;:.()`*]|->|v?\d[\w.]*+|(?:on|to|from|in|with|since|and|or|at|but|not"
    r"|it|is|was|we|i|also|still|then|version|fine|ok|(?:work|fail|crash|leak|break)(?:s|e[sd])?"
    r"|broke|(?:up|down)graded|updated)\b)*+$"
)
"""What leads up to a bare number, if it names nothing else that could have a version."""
_PACKAGE = re.compile(
    r"sgl(?:ang)?[-_][a-z]|flash[-_]?(?:infer|attn)|torch|triton|transformers|vllm|xgrammar|mooncake"
    r"|nixl|dynamo|deep[-_]?(?:ep|gemm)|lmcache|\b(?:verl|slime|ray|router|gateway|kernel)\b"
)
_CLAUSE = re.compile(r"[,;\n]|\.(?!\d)|\bbut\b|\band\b|\bwhile\b")
_CLUES = {
    "token_to_kv_pool_allocator memory leak": (None, (0, 5, 17)),
    "kv cache pool leak detected": (None, (0, 5, 17)),
    "scheduler_runtime_checker_mixin.py": (None, (0, 5, 17)),
    "server_args=serverargs(": (None, (0, 5, 18)),
    "mamba_component.py": (None, (0, 5, 19)),
    "streaming_wrapped=": (None, (0, 5, 21)),
    "server_args={": ((0, 5, 19), None),
    "unified_cache/components/mamba.py": ((0, 5, 20), None),
    "statecheckerror": ((1, 0, 0), None),
    "stateslotsexhausted": ((1, 0, 0), None),
}
"""Text, and the first and last releases that can print it."""
_OTHER_ENGINES = {
    "SGLang-JAX": re.compile(r"sgl_jax[./]\w|/sglang[-_]jax/|expected=\d+, ?avail="),
}
_MOST_STATED = 16


class ReleaseClues:
    def __init__(self) -> None:
        self.engines: set[str] = set()
        """The other engines that the log shows signs of."""
        self._stated: dict[str, int] = {}
        """Each release that is named: 2 in a traceback's path, 0 if said to work, and else 1."""
        self._affirmed: set[str] = set()
        """Those that are named at least once with no negation that could deny them."""
        self._strays: set[str] = set()
        """Numbers beside SGLang's name that may be another package's."""
        self._names_the_port = False
        self._bounds: set[tuple[Numbers | None, Numbers | None]] = set()

    def add(self, lower: str) -> None:
        """Text whose lines are joined, since a phrase may be wrapped."""
        squeezed = lower.replace(" ", "")
        self._bounds.update(_CLUES[clue] for clue in _CLUES if clue.replace(" ", "") in squeezed)
        self.engines.update(name for name, sign in _OTHER_ENGINES.items() if sign.search(lower))
        self._stated |= dict.fromkeys(_IN_A_PATH.findall(lower)[:_MOST_STATED], 2)

    def add_line(self, line: str, below: str) -> None:
        """A line that names SGLang, in lower case. `pip show` has the version in the next."""
        is_a_heading = re.search(r"(?:^name: sglang|version_*\W*)$", line)
        text = f"{line[:2000]} {below[:80]}" if is_a_heading else line[:2000]
        self._names_the_port |= re.search(r"sglang[-_]jax", text) is not None
        for match in (*_STATED.finditer(text), *_BESIDE.finditer(text)):
            before = text[: match.start(1)]
            if match.re is _BESIDE and not _is_of_sglang(before, match[1]):
                if len(self._strays) < _MOST_STATED:
                    self._strays.add(match[1])
                continue
            *earlier, ahead = _CLAUSE.split(before)
            works = says_it_works(ahead + " " + _CLAUSE.split(text[match.end() :])[0])
            contrasted = next(filter(str.strip, reversed(earlier)), "")
            if contrasted and re.fullmatch(r" *not (?:on |in |with )?(?:sglang\W*)?v?", ahead):
                works = not says_it_works(contrasted)
            left = re.search(r"(?:upgrad|updat|mov|bump)\w+ .*from (?:sglang )?v?$", ahead)
            if len(self._stated) < _MOST_STATED and self._stated.get(match[1], 1) == 1:
                self._stated[match[1]] = 0 if works or left else 1
                if not NEGATION.search(ahead) or re.search(r"\bwork", ahead):
                    self._affirmed.add(match[1])

    def add_guard(self, guard: Guard) -> None:
        first, last = (one.release if one else None for one in (guard.first, guard.last))
        self._bounds.add((first, last))

    def release(self) -> tuple[str | None, tuple[str, ...]]:
        """A release, a choice of them or a range, and a note if the log leaves any doubt."""
        release, notes = self._chosen()
        for stray in sorted(self._strays - self._stated.keys()):
            notes += (f"{stray} was not read: it may be another package's release.",)
        if self._names_the_port:
            notes += ("The log names SGLang-JAX, but shows no sign that the port wrote it.",)
        return release, notes

    def _chosen(self) -> tuple[str | None, tuple[str, ...]]:
        first = max((low for low, _ in self._bounds if low), default=None)
        last = min((high for _, high in self._bounds if high), default=None)
        if first and last and first > last:
            first = last = None
        stated = sorted(self._stated, key=_numbers)
        ranks = {
            one: rank
            for one, rank in self._stated.items()
            if rank == 2 or _is_allowed(one, first, last)
        }
        best = [one for one in stated if ranks.get(one) == max(ranks.values(), default=0)]
        if best and not ranks[best[0]] and not (len(best) == 1 < len(stated)):
            best = []
        release = " or ".join(best) or _range(first, last)
        names = f"The log names SGLang {' and '.join(stated)}"
        if len(best) > 1:
            return release, (f"{names}, and it is ambiguous which of them failed.",)
        if best == stated:
            if best and ranks[best[0]] == 1 and best[0] not in self._affirmed:
                return release, (f"{names} only after a negation, so it may not have failed.",)
            return release, ()
        if best:
            return release, (f"{names}. By its wording, {release} is the one that failed.",)
        why = "perhaps as one that works" if ranks else "the failure's wording is another release's"
        return release, (f"{names}, but {why}.",)


def _is_of_sglang(before: str, number: str) -> bool:
    if _OF_SGLANG.search(before.removesuffix("v")):
        return True
    between = re.split(r"sglang(?![-_]?[a-z])", before)[-1]
    if _PACKAGE.search(between) or _dotted(_numbers(number)) not in published():
        return False
    return names_a_fault(_CLAUSE.split(before)[-1])


def _is_allowed(release: str, first: Numbers | None, last: Numbers | None) -> bool:
    """A build from source may have the number of the release before it or after it."""
    numbers = _numbers(release)
    return ".dev" in release or (first or numbers) <= numbers <= (last or numbers)


def _range(first: Numbers | None, last: Numbers | None) -> str | None:
    if first and last:
        return _dotted(first) if first == last else f"{_dotted(first)} to {_dotted(last)}"
    if first:
        return f"{_dotted(first)} or later"
    return f"{_dotted(last)} or earlier" if last else None


def _numbers(release: str) -> Numbers:
    return tuple(map(int, re.findall(r"\d+", release)[:3]))


def _dotted(version: Numbers) -> str:
    return ".".join(map(str, version))
