"""The whole proof, in order: the control, the revert, the mutants, then the missing tests."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from slotsim.errors import SlotsimError, Unsupported
from slotsim.scenarios.writer import dumps
from slotsim.sim.mutation.fix import Fix
from slotsim.sim.mutation.mutants import mutants_of, mutated_text
from slotsim.sim.mutation.records import Cell, Mutant, Outcome, Report, Row
from slotsim.sim.mutation.reporter import Tested, tested_from
from slotsim.sim.mutation.suite import Suite
from slotsim.sim.mutation.versions import Facts, Version, job_to_hunt, job_to_test
from slotsim.sim.project import Accepted
from slotsim.sim.search import store
from slotsim.sim.search.campaign import Discovery
from slotsim.sim.search.plan import DEFAULT_OUT
from slotsim.sim.workers.protocol import Workers, call, in_order
from slotsim.sim.workers.start import start_workers

HUNT_SECONDS = 3.0

Progress = Callable[[str, int, int], None]
"""Told of the stage, how much of it is done, and how much there is."""


class Options(Struct, frozen=True, kw_only=True):
    worker_count: int | None = None
    ray: str | None = None
    shard: tuple[int, int] = (1, 1)
    hunt_seconds: float = HUNT_SECONDS
    out: Path = DEFAULT_OUT


def mutate(
    fix: Fix, suite: Suite, options: Options, progress: Progress = lambda *_: None
) -> Report:
    """After Ctrl-C it gives the rows that it has."""
    started = time.monotonic()
    campaign = _Campaign(fix, suite, options, progress)
    try:
        campaign.run()
    except KeyboardInterrupt:
        if not campaign.report.control:
            raise
        campaign.report = replace(campaign.report, complete=False)
    return replace(campaign.report, rows=tuple(campaign.rows), seconds=time.monotonic() - started)


class _Campaign:
    def __init__(self, fix: Fix, suite: Suite, options: Options, progress: Progress) -> None:
        self._fix, self._suite, self._options, self._progress = fix, suite, options, progress
        self._mutants, unmutated = mutants_of(fix)
        if not self._mutants and all(change.before is None for change in fix.changes):
            raise SlotsimError(f"{fix.name} has no line that can be mutated.")
        part, parts = options.shard
        if part > max(len(self._mutants), 1):
            raise SlotsimError(
                f"--shard {part}/{parts} has no mutant, since the fix has only "
                f"{len(self._mutants)}. Use fewer shards."
            )
        self._fixed = {change.module: change.after for change in fix.changes}
        self._control = Tested(value=Facts())
        self.rows: list[Row] = []
        self.report = Report(
            target=suite.target,
            info=None,
            fix=fix.name,
            control=(),
            unmutated=tuple(unmutated),
            notes=fix.notes,
        )

    def run(self) -> None:
        self._note_stale_acceptances()
        self._progress("control", 0, 1)
        with self._workers(self._fixed, self._options) as workers:
            self._run_control(workers)
            if self.report.control_verdict == "fail":
                return
            before = {
                each.module: each.before for each in self._fix.changes if each.before is not None
            }
            if before:
                self._progress("revert", 0, 1)
                self.report = replace(
                    self.report, reverted=tuple(self._import_and_try(before).cells)
                )
            self._run_mutants(workers)
            self._hunt(workers)

    def _note_stale_acceptances(self) -> None:
        """Only named functions are mutated whole, so only there is an entry known to be stale."""
        functions = {mutant.function for mutant in self._mutants}
        for entry in self._suite.project.accepted_mutants:
            is_whole = self._fix.changes[0].before is None and entry.function in functions
            if is_whole and not any(_names(entry, mutant) for mutant in self._mutants):
                self._note(f"{entry.function} has no mutant {entry.change!r} to accept.")

    def _run_control(self, workers: Workers) -> None:
        """The control goes in as a mutant does, so it also shows that the swap breaks nothing."""
        swaps = (replace(each, mutated=each.original) for m in self._mutants for each in m.swaps)
        version = Version(swaps=tuple(dict.fromkeys(swaps)), is_control=True)
        self._control = control = tested_from(call(workers, job_to_test(self._suite, version)))
        facts: Facts = control.value or Facts()
        if facts.needs_import:
            raise SlotsimError("the engine's files changed after it was imported. Run it again.")
        self.report = replace(self.report, control=tuple(control.cells), info=facts.info)
        plan = self._suite.plan
        if self._suite.fuzzes:  # Every version gets the scenarios that the control passed.
            plan = replace(plan, runs=facts.fuzz_runs, time_s=None)
        seconds = {cell.test: cell.seconds for cell in control.cells}
        self._suite = replace(
            self._suite, plan=plan, control_seconds=seconds, control_results=facts.results
        )
        project = self._suite.project
        if (project.known or project.faults or project.allow_known) and (
            self._suite.fuzzes or self._suite.pytest_arguments
        ):
            self._note("a finding that [tool.slotsim] knows fails no fuzz and no pytest test.")

    def _run_mutants(self, workers: Workers) -> None:
        part, parts = self._options.shard
        numbered = list(enumerate(self._mutants, 1))[part - 1 :: parts]
        versions = [self._version(mutant) for _, mutant in numbered]
        results = in_order(workers, [job_to_test(self._suite, each) for each in versions if each])
        for (number, mutant), version in zip(numbered, versions, strict=True):
            self._progress("mutants", len(self.rows), len(numbered))
            tested = tested_from(next(results)) if version else Tested()
            if not mutant.swaps or (tested.value and tested.value.needs_import):
                change = next(each for each in self._fix.changes if each.module == mutant.module)
                tested = self._import_and_try({mutant.module: mutated_text(change, mutant)})
            self.rows.append(self._row(number, mutant, tested))

    def _version(self, mutant: Mutant) -> Version | None:
        """None if there is nothing to swap, or no test runs the statement."""
        likely = None
        if mutant.statement_line is not None:
            line = (mutant.module, mutant.statement_line)
            likely = frozenset(test for test, ran in self._control.places.items() if line in ran)
        if not mutant.swaps or likely == frozenset():
            return None
        late_imports = self._control.value.late_imports
        return Version(swaps=mutant.swaps, likely=likely, late_imports=late_imports)

    def _row(self, number: int, mutant: Mutant, tested: Tested) -> Row:
        kinds = {cell.kind for cell in tested.cells} - {None}
        outcome: Outcome = "survived" if tested.reached else "not-reached"
        # A hunk may change a signature, which fails its caller before any probe can run.
        if kinds and (tested.reached or mutant.operator == "undo-hunk"):
            outcome = "timeout" if kinds == {"timeout"} else "killed"
        elif kinds:
            test = next(cell.test for cell in tested.cells if cell.kind)
            self._note(f"{test} is flaky: it failed once where no mutant had run.")
        row = Row(number=number, mutant=mutant, outcome=outcome, cells=tuple(tested.cells))
        entries = self._suite.project.accepted_mutants
        reason = next((each.reason for each in entries if _names(each, mutant)), None)
        if reason is not None and row.caught:
            self._note(f"mutant {number} is accepted as changing nothing, but a test catches it.")
        return row if row.caught else replace(row, accepted=reason)

    def _hunt(self, workers: Workers) -> None:
        seconds = self._options.hunt_seconds
        survivors = [
            (index, version)
            for index, row in enumerate(self.rows)
            if seconds and row.is_hole and row.outcome == "survived"
            if (version := self._version(row.mutant))
        ]
        results = in_order(workers, [job_to_hunt(self._suite, v, seconds) for _, v in survivors])
        for done, (index, _) in enumerate(survivors):
            self._progress("missing tests", done, len(survivors))
            if found := tested_from(next(results)).value:
                self.rows[index] = self._saved(self.rows[index], found)
        rows = (self.rows[index] for index, _ in survivors)
        if missed := [f"#{row.number}" for row in rows if not row.missing_finding]:
            self._note(
                f"a search of {seconds:g} s each found no test that catches {', '.join(missed)}. "
                "That does not show that a survivor is harmless: read it, or raise --hunt."
            )

    def _saved(self, row: Row, found: Discovery) -> Row:
        scenario = store.as_saved(found.scenario, self._suite.target, found.result, found.finding)
        title = f"Fails in {row.mutant.function} with: {row.mutant.change}"
        scenario = replace(scenario, title=title, expect=None)
        try:
            path = store.save_scenario(scenario, self._options.out / "missing-tests")
        except SlotsimError as error:
            self._note(str(error))
            return replace(row, unsaved_test=dumps(scenario), missing_finding=found.finding)
        return replace(row, missing_test=path, missing_finding=found.finding)

    def _import_and_try(self, texts: Mapping[str, str]) -> Tested:
        """For changes that no swap can make: a host of their own, on this machine, imports them."""
        version = Version(imported=tuple(texts))
        with contextlib.ExitStack() as stack:
            try:
                workers = stack.enter_context(self._workers(self._fixed | dict(texts), Options()))
            except Unsupported:
                raise
            except SlotsimError as error:
                self._note(f"a version counts as red only because it would not import: {error}")
                return Tested([Cell(test="import", kind="error", message=str(error))], True)
            tested = tested_from(call(workers, job_to_test(self._suite, version)))
        tested.reached = tested.value is None or tested.value.imported
        return tested

    @contextlib.contextmanager
    def _workers(self, texts: Mapping[str, str], options: Options) -> Iterator[Workers]:
        on_disk = {change.module: change.on_disk for change in self._fix.changes}
        sources = tuple((name, text) for name, text in texts.items() if text != on_disk[name])
        target = replace(self._suite.target, sources=sources)
        with start_workers(target, options.worker_count, ray=options.ray) as workers:
            yield workers

    def _note(self, note: str) -> None:
        if note not in self.report.notes:
            self.report = replace(self.report, notes=(*self.report.notes, note))


def _names(entry: Accepted, mutant: Mutant) -> bool:
    functions = (mutant.function, f"{mutant.module}:{mutant.function}")
    return entry.function in functions and entry.change == mutant.change
