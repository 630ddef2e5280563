"""Hold a job that runs in the caller's own thread to the same limit as one in a worker.

It cannot move to a worker, since it may be a closure or lean on what the caller has patched.
So a thread reads its pulse, and ends a hang by raising an exception in it. That reaches any Python
code, and in the main thread a sleep or a wait as well. It does not reach a loop in compiled code.
"""

import ctypes
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import TypeVar

from slotsim.backend.sites import site_at
from slotsim.sim.workers.protocol import Lost
from slotsim.sim.workers.pulse import LOOK_S, Patience, Pulse, here

Value = TypeVar("Value")

_WAKE = signal.SIGURG
"""It is ignored by default, so one that comes late does no harm."""
_UNWIND_S = 1.0
"""A job that catches the exception, or hangs again as it unwinds, gets another after this."""
_DEBUGGERS = ("bdb", "pydevd")


class _Hung(BaseException):
    """It passes any `except Exception` of the engine's."""


class _Ward:
    """One job under watch."""

    def __init__(self, limit_s: float) -> None:
        self.notes: list[object] = []
        self.pulse = Pulse(tell=self.notes.append)
        self.pulse.allow(limit_s)
        self.patience = Patience(self.pulse, threading.get_native_id())
        self.thread = threading.get_ident()
        self.is_main = self.thread == threading.main_thread().ident
        self.lost: Lost | None = None

    def interrupt(self) -> None:
        stack = list(traceback.walk_stack(sys._current_frames()[self.thread]))
        if any(frame.f_globals.get("__name__") in _DEBUGGERS for frame, _ in stack):
            return
        frames = tuple(site_at(frame.f_code, line) for frame, line in reversed(stack))
        self.lost = self.lost or Lost("hung", frames, tuple(self.notes))
        self.pulse.allow(_UNWIND_S)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self.thread), ctypes.py_object(_Hung)
        )
        if self.is_main:
            signal.pthread_kill(self.thread, _WAKE)


class _Watchdog:
    """Its thread lives only while there is a job to watch."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._wards: set[_Ward] = set()
        self._is_awake = False

    def add(self, ward: _Ward) -> None:
        with self._lock:
            self._wards.add(ward)
            if not self._is_awake:
                threading.Thread(target=self._watch, name="slotsim watchdog", daemon=True).start()
                self._is_awake = True

    def remove(self, ward: _Ward) -> None:
        with self._lock:
            self._wards.discard(ward)

    def _watch(self) -> None:
        while True:
            threading.Event().wait(LOOK_S)  # The caller may have patched `time.sleep`.
            with self._lock:
                if not self._wards:
                    self._is_awake = False
                    return
                for ward in self._wards:
                    if ward.patience.has_run_out():
                        ward.interrupt()


_watchdog = _Watchdog()
os.register_at_fork(after_in_child=_watchdog.reset)


def under_watch(work: Callable[[], Value], limit_s: float) -> Value | Lost:
    ward, outer = _Ward(limit_s), here.pulse
    # A blocked call runs the handler, and any Python code takes the exception.
    handler = signal.signal(_WAKE, lambda *_: None) if ward.is_main else None
    try:
        try:
            here.pulse = ward.pulse
            _watchdog.add(ward)
            value = work()
        finally:
            _watchdog.remove(ward)
    except (_Hung, Exception):
        if ward.lost is None:
            raise
    finally:
        _watchdog.remove(ward)  # The exception may have cut the first short.
        here.pulse = outer
        if ward.is_main:
            signal.signal(_WAKE, signal.SIG_DFL if handler is None else handler)
    return ward.lost or value
