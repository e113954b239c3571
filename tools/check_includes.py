"""check_includes.py ROOT: checks that the includes follow the layers of docs/architecture.md.

Prints each include that breaks a rule, and exits with 1 if there is any.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

SHARED = ("core/", "common/", "proto/")
CLIENT_HEADERS = ("libmapclient/include/", "libmapclient/mpi/include/")
# What the files under each folder may include of the project. The first match counts.
ALLOWED = {
    "core/": ("core/",),
    "common/": SHARED,
    "mapperd/": (*SHARED, "mapperd/"),
    "libmapclient/": (*SHARED, "libmapclient/"),
    "tools/bench/": (*SHARED, "mapperd/", "libmapclient/", "tools/"),
    "tools/demo/": (*SHARED, *CLIENT_HEADERS, "tools/demo/", "tools/sim/"),
    "tools/mapctl/": (*SHARED, *CLIENT_HEADERS, "tools/mapctl/"),
    "tools/sim/": (*SHARED, *CLIENT_HEADERS, "tools/sim/"),
}
PROJECT = (*SHARED, "mapperd/", "libmapclient/", "tools/", "tests/")
# core/ is pure: it does no I/O, starts no thread and reads no clock.
IMPURE_HEADER = re.compile(r"grpc|google/protobuf|infiniband/|spdlog|absl/time/clock|^sys/"
                           r"|^(thread|future|mutex|condition_variable|fstream|unistd\.h)$")
CLOCK_READING = re.compile(r"\b(\w+_clock|Clock)::now\(")
INCLUDE = re.compile(r'#\s*include\s*["<]([^">]+)[">]')


def library_of(path: str) -> str:
    """mapctl's folders are parts of one program, and any other folder is a library."""
    return "tools/mapctl" if path.startswith("tools/mapctl/") else str(Path(path).parent)


def violations(root: Path) -> Iterator[str]:
    uses: dict[str, set[str]] = defaultdict(set)
    for layer, allowed in ALLOWED.items():
        for file in sorted((root / layer).rglob("*")):
            if file.suffix not in (".c", ".cc", ".h", ".hpp"):
                continue
            path = str(file.relative_to(root))
            for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
                if layer == "core/" and CLOCK_READING.search(line):
                    yield f"{path}:{number}: core/ must not read a clock; pass the time in"
                if not (include := INCLUDE.match(line)):
                    continue
                header = include[1]
                if header.startswith(allowed):
                    uses[library_of(path)] |= {library_of(header)} - {library_of(path)}
                elif (header.startswith(PROJECT) or ".." in header
                      or layer == "core/" and IMPURE_HEADER.search(header)):
                    yield f"{path}:{number}: {layer} must not include {header}"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield "these folders include each other in a cycle: " + " <- ".join(error.args[1])


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1])))
    for violation in found:
        print(violation)
    sys.exit(bool(found))
