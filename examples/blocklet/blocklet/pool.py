"""One pool of blocks. A block is on the free list exactly when no request refers to it.

A full block is also cached under its prefix, and stays so on the free list until it is taken again.
"""

BLOCK_TOKENS = 16

Prefix = tuple[int, ...]


class BlockPool:
    def __init__(self, size: int) -> None:
        self.free = list(range(size))
        """The least recently used is first."""
        self.references = [0] * size
        self.tokens: list[list[int]] = [[] for _ in range(size)]
        self.cached: dict[Prefix, int] = {}
        self.prefixes: dict[int, Prefix] = {}

    def take(self) -> int:
        block = self.free.pop(0)
        if block in self.prefixes:
            del self.cached[self.prefixes.pop(block)]
        self.references[block], self.tokens[block] = 1, []
        return block

    def share(self, block: int) -> None:
        if self.references[block] == 0:
            self.free.remove(block)
        self.references[block] += 1

    def release(self, block: int) -> None:
        self.references[block] -= 1
        if self.references[block] == 0:
            self.free.append(block)

    def cache(self, prefix: Prefix, block: int) -> None:
        if prefix not in self.cached:
            self.cached[prefix], self.prefixes[block] = block, prefix

    def match(self, prompt: Prefix) -> list[int]:
        """The cached blocks that a prompt starts with. Its last token must still be run."""
        blocks = []
        for end in range(BLOCK_TOKENS, len(prompt), BLOCK_TOKENS):
            if prompt[:end] not in self.cached:
                break
            blocks.append(self.cached[prompt[:end]])
        return blocks
