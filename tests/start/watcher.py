"""A real `slotsim ... --watch`, and what it prints in each round."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import uuid

import psutil

END = "Waiting for an edit"
_LIMIT_S = 400


class Watcher(contextlib.AbstractContextManager):
    def __init__(self, folder, *arguments):
        self._mark = uuid.uuid4().hex
        environment = os.environ | {"WATCHER_MARK": self._mark, "PYTHONDONTWRITEBYTECODE": ""}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "slotsim", *map(str, arguments), "--watch"],
            cwd=folder,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._timer = threading.Timer(_LIMIT_S, self.process.kill)
        self._timer.start()

    def until(self, words=END):
        said = ""
        while words not in said:
            said += (line := self.process.stdout.readline())
            assert line, said
        assert "Traceback" not in said, said
        return said

    def stop(self, how=signal.SIGINT):
        """Gives what it still printed. The pipe ends only when every process has let go of it."""
        self.process.send_signal(how)
        return self.process.communicate(timeout=60)[0]

    @property
    def survivors(self):
        found = []
        for each in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                found += [each] * (each.environ().get("WATCHER_MARK") == self._mark)
        return psutil.wait_procs(found, timeout=10)[1]

    def __exit__(self, *_):
        self._timer.cancel()
        if self.process.poll() is None:
            self.stop()


def edit_unseen(path, old, new):
    """An edit that Python's own bytecode cannot tell: the size and the time stay as they were."""
    before, text = path.stat(), path.read_text()
    assert old in text and len(new) <= len(old)
    draft = path.with_suffix(".draft")  # In place, the text and the time would be two edits.
    draft.write_text(text.replace(old, new.ljust(len(old))))
    os.utime(draft, ns=(before.st_atime_ns, before.st_mtime_ns))
    draft.replace(path)
