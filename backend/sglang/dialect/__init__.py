"""SGLang's logs and launch flags.

>>> import io
>>> from slotsim.scenarios.logs import read_stream
>>> log = io.BytesIO(b"[mamba] total=30, available=11, evictable=18, leaked_mamba_pages={26}")
>>> boot = read_stream(log, "a paste", [DIALECT]).boot
>>> boot.symptom.verdict, boot.symptom.pool, boot.symptom.delta, boot.leaked_ids
('leak', 'mamba', -1, (26,))
"""

from collections.abc import Iterable

from slotsim.backend.sglang.dialect import served
from slotsim.backend.sglang.dialect.settings import settings_of
from slotsim.backend.sglang.split import AGREED
from slotsim.scenarios.logs.dialect import Dialect
from slotsim.scenarios.logs.reading import Boot


def _read(blocks: Iterable[bytes], notes: list[str]) -> list[Boot]:
    # Their patterns take a tenth of a second to compile, and most commands read no log.
    from slotsim.backend.sglang.dialect.scanner import Scanner

    return Scanner().read(blocks, notes)


def _recognises(start: bytes) -> float:
    from slotsim.backend.sglang.dialect.signs import SIGNS

    return SIGNS(start)


DIALECT = Dialect(
    title="SGLang",
    read=_read,
    recognises=_recognises,
    settings=settings_of,
    unscalable=("context_length",),
    agreed=AGREED,
    model_words=served.MODEL_WORDS,
    launched=served.launched,
    why_left_out=served.why_left_out,
)
