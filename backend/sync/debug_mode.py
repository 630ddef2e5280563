"""On a GPU, have torch say when it waits for the device."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

_WARNING = "called a synchronizing CUDA operation"


class DebugMode:
    """While entered, torch warns at each wait. The caller's frames are still there to be read."""

    def __init__(self, on_wait: Callable[[str], None]) -> None:
        self._on_wait = on_wait
        self._undo = ExitStack()

    def __enter__(self) -> None:
        self._undo.enter_context(warnings.catch_warnings())
        self._show_other = warnings.showwarning
        warnings.showwarning = self._show
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        warnings.filterwarnings("always", _WARNING)
        self._undo.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
        torch.cuda.set_sync_debug_mode("warn")

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _show(self, message: Warning | str, *rest: Any, **keywords: Any) -> None:
        if str(message).startswith(_WARNING):
            self._on_wait("")
        else:
            self._show_other(message, *rest, **keywords)
