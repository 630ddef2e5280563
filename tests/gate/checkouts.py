"""A git checkout of the small engine, and the changes that the tests make to it."""

import os
import subprocess
from pathlib import Path

from slotsim.backend.record import BROAD_LINES

ENGINE = Path(__file__).with_name("small_engine.py").read_text()
BACKEND = ("--backend", "engine.py:Engine")
GATE = (*BACKEND, "--base", "main")

_SUBMIT = '{ do = "submit", id = "a", prompt = "7*9", generate = %d }'
_ABORT = '{ do = "wait", rounds = %d }, { do = "abort", id = "a" }'
SCENARIOS = {
    "plain.toml": f"events = [{_SUBMIT % 3}]",
    "five.toml": f"events = [{_SUBMIT % 5}]",
    "abort.toml": f"events = [{_SUBMIT % 3}, {_ABORT % 2}]",
    "late-abort.toml": f"events = [{_SUBMIT % 3}, {_ABORT % 3}]",
}
"""Unchanged, the engine fails only `abort.toml`. The late abort finds its request finished."""

LEAKS_AT_FIVE = ("self.free += slots", "self.free += slots if request.generate != 5 else []")
NEVER_SERVES = ("len(self.running) < 2", "len(self.running) < 0")
SLOWER = ("min(request.generate, 6)", "min(request.generate, 6) + 1")
BROAD = ("def here():", "def unused():\n" + "    print()\n" * (BROAD_LINES + 1) + "def here():")
RENAME = ("drop_running", "cancel")
CURE = ("del self.held[name]", "self.free += self.held.pop(name)")
LOOK_ALIKE = (
    "        ended = Output(",
    "        del self.free[: self.turns[name] > 2]\n        ended = Output(",
)
"""A second leak in the function of the old one, which the old one's cure leaves standing."""

_IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.org")


class Checkout:
    def __init__(self, path):
        self.path = path

    @classmethod
    def of(cls, path, files):
        """With these files committed to `main`, and a branch `work` checked out."""
        checkout = cls(path)
        for name, text in files.items():
            checkout.write(name, text)
        checkout.git("init", "--initial-branch=main")
        checkout.commit()
        checkout.git("switch", "--create", "work")
        return checkout

    def git(self, *arguments):
        environment = {key: value for key, value in os.environ.items() if key[:4] != "GIT_"}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *_IDENTITY, "-C", self.path, *map(str, arguments)]
        return subprocess.check_output(command, env=environment, text=True).strip()

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def edit(self, *changes, name="engine.py"):
        text = (self.path / name).read_text()
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        self.write(name, text)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=A change")
        return self.git("rev-parse", "HEAD")

    def edit_base(self, *changes):
        """Make these changes part of `main`."""
        self.edit(*changes)
        self.git("branch", "--force", "main", self.commit())

    def save_patch(self, name, *changes):
        """Write the changes as a diff, and leave the engine without them."""
        before = (self.path / "engine.py").read_text()
        self.edit(*changes)
        self.git("diff", f"--output={name}", "engine.py")
        self.write("engine.py", before)

    def place_of(self, words, name="engine.py"):
        lines = (self.path / name).read_text().split("\n")
        (number,) = (number for number, line in enumerate(lines, 1) if words in line)
        return f"{name}:{number}"
