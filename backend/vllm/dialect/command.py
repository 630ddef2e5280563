"""vLLM's launch command, read as its own parser would.

`flags.txt` has the flags of the published releases' parsers. `tests/vllm_jobs/real_parser.py`
writes it.
"""

import functools
import re
from pathlib import Path

from slotsim.backend.vllm.dialect.arguments import NESTED, add, is_kept
from slotsim.scenarios.logs.launch.launcher import Launcher
from slotsim.scenarios.logs.launch.parser import Parser

_TABLE = Path(__file__).with_name("flags.txt")
_CLASSES = r"(?:LLM|(?:Async)?EngineArgs)"
_FLAG = re.compile(r"(?<![\w/.-])(--?[a-zA-Z][\w-]*)(?:\.([\w.+-]*[\w+]))?(?=[\s=\"',\]]|$)")
_FIRST_ARGUMENT = re.compile(
    r"""^((?:- )?["']?(?:args|command|cmd)["']?:? *(?:[|>]-?)?\s*(?:\[\s*|- )?["']?)"""
    r"(?!/(?:usr/)?bin/|\S*\.(?:sh|py)\b)(?=[\w./~${}:-]*/\w)",
    re.MULTILINE | re.IGNORECASE,
)
"""Where the program is an image's own, or under another key, the model's path stands alone."""


@functools.cache
def _rows() -> list[list[str]]:
    rows = [row.split() for row in _TABLE.read_text().splitlines()]
    span = next(row[0] for row in rows if row[1] == "--model")  # Every release has it.
    # These have a flag only behind a dot, as in --kv-transfer-config.kv_connector.
    inner = (*NESTED["kv_transfer_config"].values(), *(f"{name}_keys" for name in NESTED))
    return rows + [[span, f"--{name.replace('_', '-')}", name, "1", "text"] for name in inner]


@functools.cache
def parser() -> Parser:
    return Parser("\n".join(map(" ".join, _rows())), {"count": _count, "length": _length})


def _count(text: str) -> int:
    """vLLM's sizes: `8k` is 8,000 and `8K` is 8,192. It refuses `1.5K`."""
    if match := re.fullmatch(r"(\d{1,18}(?:\.\d{1,18})?)([kmgt])", text.strip()):
        return int(float(match[1]) * 1000 ** (1 + "kmgt".index(match[2])))
    if match := re.fullmatch(r"(\d{1,18})([KMGT])", text.strip()):
        return int(match[1]) << (10 + 10 * "KMGT".index(match[2]))
    return int(text)


def _length(text: str) -> int:
    return -1 if text.strip().lower() == "auto" else _count(text)


def _respelled(lines: list[str]) -> list[str]:
    """The parser takes short forms, underscores, and the keys of a JSON value behind a dot."""
    names = {spelling: name for _, spelling, name, *_ in _rows()}

    def whole(match: re.Match[str]) -> str:
        flag = match[1].replace("_", "-")
        if re.fullmatch(r"-O\d", flag):
            return ""
        if flag not in names or flag in ("-n", "-r"):  # Many programs have those two.
            return match[0]
        key = (match[2] or "").rpartition(".")[2]
        if not key and flag.startswith("--"):
            return flag
        name = NESTED.get(names[flag], {}).get(key, names[flag])
        if key and name in NESTED:
            name += "_keys"  # Another of them, which must not replace the whole.
        return f"--{name.replace('_', '-')}"

    text = _FIRST_ARGUMENT.sub(r"\1--model=", "\n".join(lines))
    return [_FLAG.sub(whole, line) for line in _from_a_file(text.split("\n"))]


def _from_a_file(lines: list[str]) -> list[str]:
    """The lines of a --config file whose values are more than a number or a word."""
    flags = []
    inner: dict[str, str] = {}
    for line in lines:
        key, _, value = (part.strip() for part in line.partition(":"))
        name = key.replace("-", "_")
        if name in NESTED and not value:
            inner = NESTED[name]
        elif name in NESTED:
            line = f"; --{key} '{value.strip(chr(39))}'"
        elif value and (name in inner or (name in ("model", "served_model_name") and not inner)):
            line = f"; --{inner.get(name, name).replace('_', '-')} {value}"
        flags.append(line)
    return flags


LAUNCHER = Launcher(
    program=re.compile(
        r"\bvllm serve\b|vllm[./]entrypoints[./][\w./]*(?:_server|run_batch)(?:\.py)?"
        r"|vllm\.entrypoints\.cli\.main serve\b|\bdynamo\.vllm\b|\bvllm-openai\b[\w.:@-]*"
    ),
    call=re.compile(rf"(?<![\w.])(vllm\.)?{_CLASSES}\("),
    imported=re.compile(rf"from vllm[\w.]* import [\w, (]*\b{_CLASSES}\b"),
    parser=parser,
    model="model",
    is_kept=is_kept,
    add=add,
    nested=tuple(NESTED),
    respelled=_respelled,
)
