"""Where pickles of earlier releases look for classes that have since moved."""

import sys
from importlib import import_module
from types import ModuleType

# By a module's old path: its classes, and the path of each today.
_MOVED = {
    "_training": {
        "ModelContext": "hosts.record.ModelContext",
        "TrainingRecord": "hosts.record.TrainingRecord",
    },
    "inputs": {"Inputs": "data.inputs.Inputs"},
    "estimators.report": {"FitReport": "selection.report.FitReport"},
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        path = _MOVED[self.__name__.removeprefix("boostloss.")].get(name)
        if path is None:
            raise AttributeError(name)
        module, _, new_name = path.rpartition(".")
        return getattr(import_module(f"boostloss.{module}"), new_name)


for _path in _MOVED:
    sys.modules[f"boostloss.{_path}"] = _OldModule(f"boostloss.{_path}")
