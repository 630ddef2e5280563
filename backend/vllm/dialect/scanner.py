"""vLLM's phrases, each with its reader."""

import functools

from slotsim.backend.vllm.dialect.arguments import add
from slotsim.backend.vllm.dialect.boot import BootNotes
from slotsim.backend.vllm.dialect.command import LAUNCHER
from slotsim.backend.vllm.dialect.errors import WORDINGS, read_crash, read_wording
from slotsim.backend.vllm.dialect.served import CONNECTOR, POOL_TOKENS, variables_in
from slotsim.backend.vllm.settings import ASYNC, BATCH, BLOCK, BLOCKS, LENGTH
from slotsim.scenarios.logs.arguments import parse_arguments
from slotsim.scenarios.logs.launch.choice import Commands
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.logs.scanning import Handler, Match, PhraseScanner
from slotsim.scenarios.logs.skim import Block
from slotsim.scenarios.logs.tracebacks import BEGINNING, EXCEPTION, FRAME

_CUES = (
    b"traceback(",
    b"assertionerror",
    b"freeblocks",
    b"invalidblock",
    b"non-defaultargs",
    b"v1llmengine",
    b"kvcachesize:",
    b"vllmserve",
    b"notfreedyet",
)
_COUNT, _GROUPED = r"(\d{1,18})", r"(\d{1,3}(?:,\d{3}){0,5})"
_VERSION = r"(0\.\d{1,3}\.\d{1,3}(?:\.post\d{1,2}|rc\d{1,2})?(?:\.dev\d{1,8})?)"
_SIZES = {
    rf"setting attention block size to {_COUNT} tokens": BLOCK,
    rf"with num_gpu_blocks_override={_COUNT}": BLOCKS,
    rf"kv cache size: {_GROUPED} tokens": POOL_TOKENS,
    rf"maximum concurrency for {_GROUPED} tokens": LENGTH,
    rf"chunked prefill is enabled with max_num_batched_tokens={_COUNT}\.": BATCH,
}
_LOAD = (
    r"(?:engine (\d{1,4}): )?avg prompt throughput: ([\d.]{1,12}) tokens/s, "
    rf"avg generation throughput: ([\d.]{{1,12}}) tokens/s, running: {_COUNT} reqs, "
    rf"waiting: {_COUNT} reqs,(?:[^%]{{0,160}}?preemptions: {_COUNT},)?"
    r"[^%]{0,160}?kv cache usage: (\d{1,3}\.\d)%"
)
_RESOLVED = (
    r"(initializing a|data for) v1 llm engine "
    rf"\(v{_VERSION}?[^()]{{0,60}}\) with config: "
)
_TOO_SMALL = r"to serve at least one request with|no available memory for the cache blocks"
_MOST_RELEASES = 8


class Scanner(PhraseScanner):
    def __init__(self) -> None:
        self._boots = [BootNotes(1)]
        super().__init__(LAUNCHER, _CUES)

    @property
    def _boot(self) -> BootNotes:
        return self._boots[-1]

    def _phrases(self) -> dict[str, Handler]:
        return {
            r"non-default args: \{": self._arguments,
            _RESOLVED: self._resolved,
            rf"vllm api server version:? {_VERSION}": self._printed_release,
            rf"vllm(?:==|-openai:v|[/-]| version : ){_VERSION}": self._release,
            **{text: functools.partial(self._size, key) for text, key in _SIZES.items()},
            r"mamba (?:page size|cache mode is set)": self._states,
            r"asynchronous scheduling is (en|dis)abled": self._async,
            r"creating v1 connector with name: (\w{1,60}?connector(?:v1)?)": self._connector,
            _LOAD: self._load,
            rf"some blocks \({_COUNT}\) are not freed yet": self._not_freed,
            r"successfully reset prefix cache": lambda _: self._boot.counts.update(["resets"]),
            r"aborted request": lambda _: self._boot.counts.update(["aborts"]),
            _TOO_SMALL: self._too_small,
            FRAME: self._frame,
            BEGINNING: self._tracebacks.begin,
            EXCEPTION: self._exception,
            **{text: functools.partial(self._wording, text) for text in WORDINGS},
        }

    def _skip(self, block: Block) -> None:
        self._boot.counts["aborts"] += block.squeezed.count(b"abortedrequest")

    def _leave(self, end: int) -> None:
        """Each phrase is whole, so nothing waits for the text that follows."""

    def _finish(self) -> list[Boot]:
        places = [(boot.line, boot.failed_at) for boot in self._boots]
        commands = Commands(self.excerpt).of_boots(places)
        variables = variables_in(self.excerpt.lines)
        pairs = zip(self._boots, commands, strict=True)
        return [boot.close(command, variables) for boot, command in pairs]

    def _booting(self, match: Match, *, again: bool = False) -> BootNotes:
        """The boot that a start-up line belongs to: a new one, if this one is past that."""
        if again or self._boot.served:
            self._boots.append(BootNotes(self._line(match).number))
        return self._boot

    def _arguments(self, match: Match) -> int:
        arguments, end = parse_arguments(self._page, match.end(), add)
        self._booting(match, again=self._boot.resolved is not None).arguments = arguments
        return end

    def _resolved(self, match: Match) -> None:
        """The core prints this as it starts, and again when a forward fails."""
        boot = self._booting(match) if match[1].startswith("init") else self._boot
        boot.resolved = boot.resolved or parse_arguments(self._page, match.end(), add)[0]
        if match[2]:
            boot.releases[match[2]] = True

    def _printed_release(self, match: Match) -> None:
        self._booting(match).releases[match[1]] = True

    def _release(self, match: Match) -> None:
        if len(self._boot.releases) < _MOST_RELEASES:
            self._boot.releases.setdefault(match[1], False)

    def _size(self, key: str, match: Match) -> None:
        self._boot.effective[key] = int(match[1].replace(",", ""))

    def _states(self, _: Match) -> None:
        self._boot.has_states = True

    def _async(self, match: Match) -> None:
        self._boot.effective[ASYNC] = match[1] == "en"

    def _connector(self, match: Match) -> None:
        self._boot.effective.setdefault(CONNECTOR, self._page.text[match.start(1) : match.end(1)])

    def _load(self, match: Match) -> None:
        engine, prompt, generated, running, waiting, preemptions, percent = match.groups("0")
        self._boot.counts["preemptions"] += int(preemptions)
        self._boot.loads[engine].add(
            self._line(match),
            moves=bool(f"{prompt}{generated}".strip("0.")),
            running=int(running),
            waiting=int(waiting),
            percent=float(percent),
        )

    def _not_freed(self, match: Match) -> None:
        self._boot.counts["resets"] += 1
        self._boot.refused_reset = int(match[1])

    def _too_small(self, _: Match) -> None:
        self._boot.remarks["vLLM did not start: its pool cannot hold one request."] = None

    def _frame(self, match: Match) -> int:
        frame = self._tracebacks.frame(match)
        self._boot.frame(frame.function, frame.line)
        self._boot.last_path = frame.path
        return match.start(1) + len(frame.function)

    def _exception(self, match: Match) -> int:
        thrown = self._tracebacks.exception(match.end())
        if thrown is None:
            return match.start()
        self._boot.last_path = ""
        if (symptom := read_crash(thrown)) is None:
            return match.start()
        self._boot.see(symptom, self._line(match))
        # Past the start of its words, which are not to count again.
        return match.end() + 3 * bool(symptom.wording)

    def _wording(self, pattern: str, match: Match) -> None:
        quoted = self._page.lower[match.start() - 1 : match.start()] in ('"', "'")
        if not quoted:
            self._boot.see(read_wording(match, pattern), self._line(match))
