"""SGLang's launch command, read as its own parser would.

`flags.txt` has the flags of the published releases' parsers. `tests/logs/published.py` writes it.
"""

import functools
import re
from decimal import Decimal
from pathlib import Path

from packaging.version import Version

from slotsim.backend.sglang.dialect.arguments import add, is_kept
from slotsim.scenarios.logs.launch.launcher import Launcher
from slotsim.scenarios.logs.launch.parser import Parser

_TABLE = Path(__file__).with_name("flags.txt")
_OF_SERVE = "--model-type model_type 1 text"
"""`sglang serve` takes this one out before its parser sees the rest."""


@functools.cache
def published() -> list[str]:
    """The releases that the table covers, oldest first."""
    rows = _TABLE.read_text().splitlines()
    return sorted({end for row in rows for end in row.split()[0].split("-")}, key=Version)


@functools.cache
def parser() -> Parser:
    span = f"{published()[0]}-{published()[-1]}"
    return Parser(f"{_TABLE.read_text()}{span} {_OF_SERVE}", {"count": _count})


def _count(text: str) -> int:
    """SGLang's sizes: `8k` is 8,000 and `8Ki` is 8,192. It refuses `8K` and `1.5Ki`."""
    if match := re.fullmatch(r"(\d{1,18}(?:\.\d{1,18})?)([kMGT])", text.strip()):
        return int(Decimal(match[1]).scaleb(3 + 3 * "kMGT".index(match[2])))
    if match := re.fullmatch(r"(\d{1,18})([KMGT])i", text.strip()):
        return int(match[1]) << (10 + 10 * "KMGT".index(match[2]))
    return int(text)


LAUNCHER = Launcher(
    program=re.compile(
        r"(?:sglang|sgl_jax|sglang_router)[./]launch_server(?:\.py)?"
        r"|\bsglang serve\b|\bdynamo\.sglang\b"
    ),
    call=re.compile(r"(?<![\w.])(sgl(?:ang)?\.)?Engine\("),
    imported=re.compile(r"from sglang[\w.]* import [\w, (]*\bEngine\b"),
    parser=parser,
    model="model_path",
    is_kept=is_kept,
    add=add,
)
