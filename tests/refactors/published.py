"""Outline, in each published release, the definitions that the adapter and its cures name.

`python tests/refactors/published.py` writes the table anew, as a new release or a new hook needs.
"""

import ast
import functools
import re
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import get_args

import msgspec

from slotsim.backend.edits import places_of
from slotsim.backend.releases import locate
from slotsim.backend.renames.outline import (
    Kind,
    defined_in,
    fields_in,
    name_of,
    outlines_of,
    scope_of,
    sizes_in,
)
from slotsim.backend.sglang.layout import published
from slotsim.backend.sglang.layout.survey import Sources
from slotsim.backend.sglang.record import RECORD

ADAPTER = published.TABLE.parents[1]
NOT_ABOUT_THE_ENGINE = ("dialect", "layout")
MOST_HOMES = 3
"""A plain word, or one that more files define, counts only in the files that the adapter names."""
CORE = re.compile(r"/(allocator/|base_prefix|req\.py|req_types|memory_pool\.py|forward_mode)")
ASIDE = re.compile(r"/(storage|sparsity|runner\w*|dspark\w*)/|hisparse|tokenizer|dflash|graph")
"""What a run on a CPU never loads."""
EVERYDAY = {name for kind in (dict, list, set, str, Path) for name in dir(kind)}

outlines = functools.cache(outlines_of)


@functools.cache
def cures():
    faults = tomllib.loads(RECORD.faults.read_text())["known"]
    return [edit for fault in faults for edit in fault.get("cure", ())]


@functools.cache
def mentions():
    """The attributes that the adapter reads, and its strings that could name something."""
    attributes, strings = set(), set()
    for path in ADAPTER.rglob("*.py"):
        if path.relative_to(ADAPTER).parts[0] not in NOT_ABOUT_THE_ENGINE:
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Attribute):
                    attributes.add(node.attr)
                elif isinstance(node, ast.Constant) and re.fullmatch(r"[\w.:]+", str(node.value)):
                    strings.update(str(node.value).split(":"))
    for edit in cures():
        attributes.update(re.findall(r"(?<=\.)\w+|\w+(?=\()", edit["old"] + " " + edit["new"]))
    words = (attributes - EVERYDAY) | {word for string in strings for word in string.split(".")}
    return {word for word in words if not word.startswith("__")}, strings


def chosen_in(release):
    """The release's sources, the files to which code could move, and the places to outline."""
    sources, (words, strings) = Sources(locate(RECORD, release), {}), mentions()
    spelled = {word for string in strings for word in string.split(".")}
    named = {f"sglang/srt/{string.replace('.', '/')}.py" for string in strings}
    files = sorted({*sources.in_folders(), *filter(sources.text, named)})
    homes = defaultdict(set)
    for file in files:
        defined, fields = names_in(sources.text(file))
        if any(name[0].isupper() for name in defined & spelled) or CORE.search(file):
            named.add(file)
        if not ASIDE.search(file):
            for name in (defined | fields) & words:
                homes[name].add(file)
    wanted = defaultdict(set)
    for name, its_files in homes.items():
        is_rare = len(its_files) <= MOST_HOMES and not name.isalpha()
        for file in its_files if is_rare else its_files & named:
            wanted[file].add(name)
    places = {
        place
        for file, names in wanted.items()
        for place, each in outlines(file, sources.text(file)).items()
        if each.name in names and not (each.kind == "field" and is_unread(each, words))
    }
    return sources, files, places | set(cured_in(sources))


def is_unread(field, words):
    """The adapter reads no message that it does not name, and no argument by its place."""
    is_message = field.file.endswith("io_struct.py") and name_of(field.scope) not in words
    return is_message or field.file.endswith(("server_args.py", "environ.py"))


@functools.cache
def names_in(text):
    return set(defined_in(text)), fields_in(text)


def cured_in(sources):
    """The functions that the listed faults' cures edit."""
    for edit in cures():
        text = sources.text(edit["file"])
        for match in places_of(edit["old"], text)[:1]:
            name = re.findall(r"^ {0,4}def (\w+)", text[: match.start()], re.MULTILINE)[-1]
            yield from (p for p in outlines(edit["file"], text) if name_of(p) == name)


def table():
    chosen = [chosen_in(release) for release in RECORD.releases]
    places = {place for _, _, some in chosen for place in some}
    places |= {scope_of(place) for place in places}
    files = sorted({place.partition(":")[0] for place in places})
    places |= {f"{file}:" for file in files}
    checksums, others = {file: defaultdict(int) for file in files}, set()
    for bit, (sources, theirs, _) in enumerate(chosen):
        for file in files:
            checksums[file][sources.checksum(file)] |= 1 << bit
        others.update(sources.checksum(f) for f in theirs if f not in checksums)
    index = {"releases": RECORD.releases, "files": checksums, "others": sorted(others)}
    versions = [sources for sources, _, _ in chosen]
    rows = (row(place, kind, versions) for place in sorted(places) for kind in get_args(Kind))
    rows = [each for each in rows if each.releases]
    return b"".join(msgspec.json.encode(line) + b"\n" for line in (index, *rows))


sizes = functools.cache(sizes_in)


def row(place, kind, versions):
    """A field of one release may be a property in another, and then it has a row for each."""
    file, releases, words, least = place.partition(":")[0], 0, defaultdict(int), []
    parameters = ()
    for bit, sources in enumerate(versions):
        found = outlines(file, sources.text(file))
        if place in found and found[place].kind == kind:
            one = found[place]
            parameters, own = one.parameters, one.words
            least.append(0 if one.forwards_to else sizes(sources.text(file))[one.name])
        elif place.endswith(":") and found and kind == "class":
            own = {each.name for each in found.values() if each.scope == place}
        else:
            continue
        releases |= 1 << bit
        for word in () if kind == "field" else own:
            words[word] |= 1 << bit
    grouped = {
        mask: " ".join(sorted(word for word in words if words[word] == mask))
        for mask in sorted(set(words.values()), reverse=True)
    }
    return published.Row(place, kind, releases, grouped, parameters, min(least, default=0))


if __name__ == "__main__":
    published.TABLE.write_bytes(table())
