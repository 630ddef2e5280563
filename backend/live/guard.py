"""Kill a server and delete its folder once our input ends: python guard.py SESSION FOLDER

The input ends with the command that booted the server, even if SIGKILL ended that.
"""

import contextlib
import os
import shutil
import sys

import psutil


def kill_session(session_id: int) -> None:
    """Not only its process group, since a compiler that the server starts gets one of its own."""
    while members := [each for each in psutil.process_iter() if _runs_in(each, session_id)]:
        for process in members:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def _runs_in(process: psutil.Process, session_id: int) -> bool:
    try:
        return os.getsid(process.pid) == session_id and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


if __name__ == "__main__":
    sys.stdin.read()
    kill_session(int(sys.argv[1]))
    shutil.rmtree(sys.argv[2], ignore_errors=True)
