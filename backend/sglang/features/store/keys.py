"""The keys of a store's pages. SGLang would compile C++ against OpenSSL for these on first use."""

import hashlib
from array import array

import numpy as np


class PageKeys:
    """Takes the place of that extension, and gives the same keys. So does the Rust tree core."""

    @staticmethod
    def get_hash(
        raw: "array[int]",
        length: int,
        unit_width: int,
        is_bigram: bool,
        prior: bytes | None,
        page_size: int | None,
    ) -> str | list[str]:
        """Each page's key is the SHA-256 of the last one and its own tokens, as 32-bit words."""
        words = np.asarray(raw, dtype="<u4")
        if is_bigram and length:
            words = np.column_stack((words[:length], words[1 : length + 1]))
        unit_bytes = 4 * (2 if is_bigram else unit_width)
        text, digest = words.tobytes()[: length * unit_bytes], prior or b""
        if page_size is None:
            return hashlib.sha256(digest + text).hexdigest()
        keys, page_bytes = [], page_size * unit_bytes
        for start in range(0, len(text), page_bytes):
            digest = hashlib.sha256(digest + text[start : start + page_bytes]).digest()
            keys.append(digest.hex())
        return keys
