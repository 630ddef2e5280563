"""Set those variables for a run. One that the user has exported stands unless the scenario says."""

import os
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.features.base import Feature
from slotsim.backend.sglang.features.switches import VARIABLES
from slotsim.errors import Unsupported
from slotsim.scenarios.settings import Sim

_USERS_OWN = {name: os.environ.get(name) for names in VARIABLES.values() for name in names}


class Switches(Feature):
    @staticmethod
    def lacked_keys() -> set[str]:
        return {key for key in VARIABLES if variable_of(key) is None}

    @staticmethod
    def prepare(sim: Sim) -> None:
        for key, names in VARIABLES.items():
            asked = getattr(sim, key)
            if (variable := variable_of(key)) is None:
                if asked:
                    message = f"{source.engine_name()} has no {names[0]}. Remove {key}."
                    raise Unsupported(message, ("sim", key))
            elif (value := _USERS_OWN[variable.name] if asked is None else asked) is None:
                variable.clear()
            else:
                variable.set(value)


def variable_of(key: str) -> Any:
    envs = source.find("environ:envs")
    return next((getattr(envs, name) for name in VARIABLES[key] if hasattr(envs, name)), None)


FEATURE = Switches
