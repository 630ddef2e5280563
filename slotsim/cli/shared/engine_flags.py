"""The flags that choose the engine under test, and what it is compared with."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import typer

from slotsim.backend import registry, targets
from slotsim.backend.protocol import Target
from slotsim.backend.variables import Choice, variables_for, with_variables
from slotsim.cli.shared.flags import text_option
from slotsim.reports.console import note
from slotsim.scenarios.scenario import Replay
from slotsim.sim.project import Project, read_project

_BACKENDS = ", ".join(["reference (default)", *registry.names()[1:]])


@dataclass(frozen=True)
class EngineFlags:
    backend: Annotated[
        str | None, text_option("--backend", "NAME", f"One of {_BACKENDS}, or module:factory.")
    ] = None
    engine: Annotated[
        str | None,
        text_option(
            "--engine", "VERSION|PATH", "Which version: a release, a checkout, or installed."
        ),
    ] = None
    device: Annotated[
        str | None, text_option("--device", "cpu|cuda", "Where the pools' tensors live.")
    ] = None
    fault: Annotated[
        str | None, text_option("--fault", "NAME", "Plant a fault in the built-in engine, or none.")
    ] = None
    check: Annotated[
        str | None,
        text_option("--check", "sync", "Also find where pool code waits for the device."),
    ] = None
    plugins: Annotated[
        list[str] | None,
        text_option(
            "--plugin", "MODULE:FUNCTION", "Call this once the engine is imported. Repeatable."
        ),
    ] = None

    @cached_property
    def choice(self) -> Choice:
        """These flags, with the `SLOTSIM_*` variables for those that were left out."""
        typed = Choice(self.backend, self.engine, self.device, self.fault)
        for name, value in variables_for(typed).items():
            note(f"using SLOTSIM_{name.upper()}={value} as --{name}")
        return with_variables(typed)

    @property
    def named(self) -> str | None:
        """The backend that the flags name, or whose release or checkout they name."""
        version = self.choice.engine
        return self.choice.backend or (targets.owner_of(version) if version else None)

    @cached_property
    def project(self) -> Project:
        return read_project(engine=self.choice.engine)

    def afresh(self) -> "EngineFlags":
        """These flags, for which the project's table is read anew."""
        return self.choosing(self.choice)

    def choosing(self, choice: Choice) -> "EngineFlags":
        return dataclasses.replace(self, **choice._asdict())

    def target(self, replay: Replay | None = None) -> Target:
        return targets.choose(
            replay,
            **self.choice._asdict(),
            check=self.check,
            plugins=self.plugins or (),
            project_plugins=self.project.plugins,
        )


@dataclass(frozen=True)
class GateFlags:
    base: Annotated[
        str | None,
        text_option(
            "--base",
            "REF|PATH|RELEASE",
            "Fail only on what this version of the engine lacks.",
            envvar="SLOTSIM_BASE",
        ),
    ] = None
    allow_known: Annotated[
        bool | None,
        typer.Option(
            "--allow-known/--no-allow-known",
            help="Pass over the known faults of the published releases.",
            show_default=False,
            envvar="SLOTSIM_ALLOW_KNOWN",
        ),
    ] = None
