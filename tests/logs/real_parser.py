"""Ask a published release's own parser: `python real_parser.py RELEASE < lists of words`.

It prints the parser's flags, and what the parser makes of each list. It patches its process.
"""

import argparse
import contextlib
import io
import json
import sys

from slotsim.backend.protocol import Target
from slotsim.backend.releases import locate
from slotsim.backend.sglang import source
from slotsim.backend.sglang.record import RECORD

TYPES = {"int": "int", "float": "float", "human_readable_int": "count"}


def described(action, spelling):
    """The columns of `flags.txt`, but for the releases."""
    kind = type(action).__name__
    takes = {None: "1"}.get(action.nargs, str(action.nargs))
    if kind in ("DeprecatedAction", "_HelpAction", "DeprecatedChoiceToFlagAction"):
        value = "ignored"
    elif action.nargs == 0:
        namespace = argparse.Namespace()
        action(None, namespace, [], spelling)
        value = f"={getattr(namespace, action.dest)}"
    else:
        value = TYPES.get(getattr(action.type, "__name__", ""), "text")
        if action.choices and len(action.choices) <= 16:
            value = "|".join(["", *sorted(map(str, action.choices))])
    return [spelling, action.dest, takes, value]


def parsed(parser, words):
    """What these words change, or None if the parser refuses them."""
    try:
        plain, given = (vars(parser.parse_args(["--model-path", "m", *w])) for w in ([], words))
    except SystemExit:
        return None
    return {name: value for name, value in given.items() if value != plain.get(name)}


def main(release):
    sys.path.insert(0, str(locate(RECORD, release)))
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        RECORD.load(Target(backend="sglang"))
        parser = argparse.ArgumentParser(usage="")
        source.find("server_args:ServerArgs").add_cli_args(parser)
        flags = [described(one, name) for one in parser._actions for name in one.option_strings]
        answers = [parsed(parser, words) for words in json.load(sys.stdin)]
    json.dump({"flags": flags, "answers": answers}, sys.stdout, default=str)


if __name__ == "__main__":
    main(sys.argv[1])
