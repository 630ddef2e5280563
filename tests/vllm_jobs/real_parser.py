"""Ask a published vLLM's own parser: `python real_parser.py RELEASE < lists of words`.

It prints the parser's flags, and what the parser makes of each list. It patches its process.
With no release, it writes the dialect's `flags.txt` anew, as a new release needs.
"""

import argparse
import contextlib
import importlib
import io
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from slotsim.backend.protocol import Target
from slotsim.backend.releases import locate
from slotsim.backend.vllm import dialect
from slotsim.backend.vllm.record import RECORD

TABLE = Path(dialect.__file__).with_name("flags.txt")


def described(action, spelling):
    """The columns of `flags.txt`, but for the releases."""
    takes = {None: "1"}.get(action.nargs, str(action.nargs))
    if action.nargs == 0:
        namespace = argparse.Namespace()
        action(None, namespace, [], spelling)
        return [spelling, action.dest, takes, f"={getattr(namespace, action.dest)}"]
    tried = [attempt(action.type or str, text) for text in ("auto", "1k", "1", "0.5")]
    kinds = zip(("length", "count", "int", "float"), (-1, 1000, 1, 0.5), tried, strict=True)
    reads = next((name for name, wanted, got in kinds if repr(got) == repr(wanted)), "text")
    if action.dest.endswith("_config") or attempt(action.type or str, "[1]") == [1]:
        reads = "text"  # JSON, of which a number is a case.
    if action.choices and len(action.choices) <= 16 and reads == "text":
        reads = "|".join(["", *sorted(map(str, action.choices))])
    return [spelling, action.dest, takes, reads]


def attempt(convert, text):
    with contextlib.suppress(Exception):
        return convert(text)


def parsed(parser, words):
    """What these words change, or None if the parser refuses them."""
    try:
        plain, given = (vars(parser.parse_args(list(each))) for each in ([], words))
    except SystemExit:
        return None
    return {name: value for name, value in given.items() if value != plain.get(name)}


def answer(release):
    folder = locate(RECORD, release)
    sys.path.insert(0, str(folder))
    files = folder.glob("vllm/entrypoints/*/cli_args.py")
    file = next(each for each in files if "\ndef make_arg_parser" in each.read_text())
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        RECORD.load(Target(backend="vllm"))
        module = importlib.import_module(f"vllm.entrypoints.{file.parent.name}.cli_args")
        parser = module.make_arg_parser(module.FlexibleArgumentParser(add_help=False))
        flags = [described(one, name) for one in parser._actions for name in one.option_strings]
        answers = [parsed(parser, words) for words in json.load(sys.stdin)]
    json.dump({"flags": flags, "answers": answers}, sys.stdout, default=str)


def ask_parser(release, commands=()):
    program = [sys.executable, __file__, release]
    done = subprocess.run(program, input=json.dumps(commands), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def write_table():
    releases = defaultdict(list)
    for release in RECORD.releases:
        for row in ask_parser(release)["flags"]:
            releases[tuple(row)].append(release)
    rows = (f"{seen[0]}-{seen[-1]} {' '.join(row)}\n" for row, seen in sorted(releases.items()))
    TABLE.write_text("".join(rows))


if __name__ == "__main__":
    answer(sys.argv[1]) if sys.argv[1:] else write_table()
