"""The pieces that every `--json` document shares."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from slotsim.backend.protocol import Info, Target
from slotsim.sim.results import Finding

JSON_FORMAT = 1


def json_text(document: Mapping[str, Any]) -> str:
    return json.dumps({"format": JSON_FORMAT, **document}, indent=2)


def finding_json(finding: Finding) -> dict[str, Any]:
    document: dict[str, Any] = msgspec.to_builtins(finding)
    for key in ("server", "guilty", "wait", "race", "formerly", "why_no_suspects"):
        if not document[key]:
            del document[key]
    return document


def engine_json(info: Info, target: Target) -> dict[str, Any]:
    return {
        "backend": info.backend,
        "engine": info.engine,
        "tree_core": info.tree_core,
        "device": info.device,
        "fault": target.fault,
        "unchecked": info.unchecked,
        "renamed": dict(info.renamed),
    }
