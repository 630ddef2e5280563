"""A user's engine with three give-backs, of which one never runs. A test copies it."""

from engine import Engine, here

from slotsim.invariants.step import Crash, Step


class Lending(Engine):
    def finish(self, request):
        self.free_row(request)
        if request.generate < 0:  # <i class="x">&
            self.release_lock(request)
        return super().finish(request)

    def drop_running(self, name):
        self.free += self.held[name]
        self.free_row(name)
        return super().drop_running(name)

    def free_row(self, _):
        pass


TABLE = None


class FailsOnFirstUse(Lending):
    def admit(self, request):
        global TABLE
        if TABLE is None:
            TABLE = {}
            return Step("admit", crash=Crash.of(KeyError("no table"), [here()], "no table"))
        return super().admit(request)
