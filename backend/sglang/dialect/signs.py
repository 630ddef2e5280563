"""What marks a log or a launch command as SGLang's."""

import re

from slotsim.backend.sglang.dialect.errors import ERRORS
from slotsim.scenarios.logs.signs import Signs

_ERRORS = "|".join(re.escape(words.lower().replace(" ", "")) for words, *_ in ERRORS.values())

SIGNS = Signs(
    output=(
        rb"sglang[/\\]+srt|sgl_jax|leakdetected|leaked_\w+_pages|server_args=(?:serverargs\(|\{')"
        rb"|#new-seq|#running-req|max_total_num_tokens|cacheisallocated|evictable_size|"
    )
    + _ERRORS.encode(),
    command=(
        rb"sglang\w*[./]launch_server|sglang[\"',-]{0,6}serve|dynamo\.sglang|sgl(?:ang)?\.engine\("
    ),
    flags=rb"mem-fraction-static|max-running-requests|chunked-prefill-size|--model-path",
)
