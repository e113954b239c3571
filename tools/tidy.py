"""tidy.py BUILD_DIR FILE...: runs clang-tidy on all cores, and remembers what has passed.

A header is checked through a source that includes it. `tools/dev lint` calls this.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mapperd/clang-tidy"
PRECOMPILED_HEADER = ROOT / "cmake/precompiled.h"  # It only includes other projects' headers.
TIDY = ["clang-tidy-22", "--quiet", f"--config-file={ROOT}/.clang-tidy"]


class Linter:
    def __init__(self, build: Path) -> None:
        self.build = build
        entries = json.loads((build / "compile_commands.json").read_text())
        self.commands = {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries}
        version = re.findall(rb".*version.*", subprocess.check_output([TIDY[0], "--version"]))[0]
        self.settings = [version, " ".join(TIDY).encode(), (ROOT / ".clang-tidy").read_bytes()]
        self.scanned = functools.cache(self.scan)

    def scan(self, source: Path) -> tuple[str, set[Path]]:
        """Returns the source's key in the cache, and the project's files that it includes."""
        flags = self.commands[source][1:]
        output = flags.index("-o")
        del flags[output:output + 2]
        # Unlike -C, this also keeps macros' definitions and the comments on directives.
        expanded = subprocess.run(
            ["clang-22", *flags, "-w", "-E", "-frewrite-includes"], stdout=subprocess.PIPE
        )
        if expanded.returncode != 0:
            sys.exit(f"clang-tidy: {source} cannot be preprocessed")
        text = expanded.stdout
        root = os.fsencode(ROOT)
        whole = b"\0".join([*self.settings, *map(os.fsencode, flags), text])
        included = re.findall(rb'\n# 1 "(%s/[^"]+)"' % re.escape(root), text)
        key = hashlib.sha256(re.sub(re.escape(root) + rb'(?=[/"\0])', b"", whole)).hexdigest()
        return key, {Path(os.fsdecode(path)) for path in included}

    def source_for(self, file: Path) -> Path | None:
        """Returns the source through which `file` is checked, or None if the build has none."""
        if file.suffix not in (".h", ".hpp"):
            return file if file in self.commands else None
        nearest = sorted(
            (source for source in self.commands if self.build not in source.parents),
            key=lambda source: -len(os.path.commonprefix([str(source), str(file)])),
        )
        return next((source for source in nearest if file in self.scanned(source)[1]), None)

    def check(self, source: Path) -> str:
        """Returns "cached", "passed" or "failed", and prints any findings."""
        key = self.scanned(source)[0]
        if (CACHE / key).exists():
            return "cached"
        result = subprocess.run(
            [*TIDY, "-p", self.build, source], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        if result.returncode != 0:
            os.write(1, b"clang-tidy: %s failed\n%s" % (os.fsencode(source), result.stdout))
            return "failed"
        if self.scan(source)[0] == key:  # Or it was edited meanwhile.
            (CACHE / key).touch()
        return "passed"


def main(build: str, *names: str) -> bool:
    linter = Linter(Path(build).resolve())
    files = [file for name in names if (file := Path(name).resolve()) != PRECOMPILED_HEADER]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sources = dict(zip(files, pool.map(linter.source_for, files)))
        results = list(pool.map(linter.check, sorted({one for one in sources.values() if one})))
    for file in (file for file in files if sources[file] is None):
        print(f"clang-tidy: {file} is in no target, so it cannot be checked")
        results.append("failed")
    counts = (f"{results.count(result)} {result}" for result in ("passed", "cached", "failed"))
    print("clang-tidy:", ", ".join(counts))
    return "failed" in results


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
