"""A pool of slots, and the two kinds of group that hold slots on their way in and out."""

from slotsim.backend.builtin.journal import Journal
from slotsim.backend.builtin.memory import Memory, Slots


class OutOfSlots(RuntimeError):
    pass


class Pool:
    """It trusts its callers: nothing here notices a slot that is freed twice, or never."""

    def __init__(self, name: str, size: int, memory: Memory, journal: Journal) -> None:
        self.name = name
        self.size = size
        self.memory = memory
        self.journal = journal
        self.free_list = memory.free_list(size)
        self.alloc_group: Slots = memory.nothing
        """Slots drawn ahead for an admission pass. They are the group's until one is used."""
        self.free_group: list[Slots] | None = None
        """While a free group is open, the frees that it has queued."""

    @property
    def available(self) -> int:
        return len(self.free_list) + len(self.alloc_group)

    def alloc(self, count: int = 1) -> Slots:
        if count <= len(self.alloc_group):
            slots, self.alloc_group = self.alloc_group[:count], self.alloc_group[count:]
        elif count <= len(self.free_list):
            slots = self.free_list.take(count)
        else:
            raise OutOfSlots(f"Can not alloc {self.name} cache")
        if self.journal.record:
            self.journal.note_move(self.name, "alloc", slots)
        return slots

    def free(self, slots: Slots) -> None:
        if not len(slots):
            return
        if self.journal.record:
            self.journal.note_move(self.name, "free", slots)
        if self.free_group is None:
            self.free_list.put(slots)
        else:
            self.free_group.append(slots)

    def open_alloc_group(self, count: int) -> None:
        # A pass that left early has left its group open.
        self.close_alloc_group()
        self.alloc_group = self.alloc(min(count, self.available))

    def close_alloc_group(self) -> None:
        self.free(self.alloc_group)
        self.alloc_group = self.memory.nothing

    def open_free_group(self) -> None:
        self.free_group = []

    def close_free_group(self) -> None:
        if self.free_group:
            self.free_list.put(self.memory.join(self.free_group))
        self.free_group = None

    def rebuild(self) -> None:
        """Make every slot free. Whoever still held one would now share it with the free list."""
        self.close_alloc_group()
        self.free_list = self.memory.free_list(self.size)
