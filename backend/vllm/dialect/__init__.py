"""vLLM's logs and launch flags.

>>> import io
>>> from slotsim.scenarios.logs import read_stream
>>> log = io.BytesIO(b"ValueError: Cannot get 5 free blocks from the pool")
>>> symptom = read_stream(log, "a paste", [DIALECT]).boot.symptom
>>> symptom.verdict, symptom.pool
('exhaustion', 'kv')
"""

from collections.abc import Iterable

from slotsim.backend.vllm.dialect import served
from slotsim.backend.vllm.dialect.names import restated
from slotsim.backend.vllm.dialect.signs import SIGNS
from slotsim.scenarios.logs.dialect import Dialect
from slotsim.scenarios.logs.reading import Boot


def _read(blocks: Iterable[bytes], notes: list[str]) -> list[Boot]:
    # Its patterns take time to compile, and most commands read no log.
    from slotsim.backend.vllm.dialect.scanner import Scanner

    return Scanner().read(blocks, notes)


DIALECT = Dialect(
    title="vLLM",
    read=_read,
    recognises=SIGNS,
    settings=served.settings_of,
    restated=restated,
    sizes=served.SIZES,
    model_words=served.MODEL_WORDS,
    launched=served.launched,
    why_left_out=served.why_left_out,
)
