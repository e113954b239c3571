"""Shows that tools/check_includes.py catches each kind of fault."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKER = Path(__file__).resolve().parents[2] / "tools/check_includes.py"


def check(files):
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        return subprocess.run([sys.executable, CHECKER, root], capture_output=True, text=True)


class CheckIncludesTest(unittest.TestCase):
    def test_a_layer_may_include_those_below_it(self):
        result = check({"mapperd/api/a.cc": '#include "common/rpc/b.h"\n#include <thread>',
                        "common/rpc/b.h": '#include "core/fabric/c.h"',
                        "tools/bench/d.cc": '#include "mapperd/api/a.h"'})
        self.assertEqual((result.returncode, result.stdout), (0, ""))

    def test_each_fault_is_named(self):
        for files, want in [
            ({"core/tree/a.h": '\n#include "common/base/log.h"'}, "core/tree/a.h:2: core/ must"),
            ({"core/tree/a.h": "#include <thread>"}, "must not include thread"),
            ({"core/tree/a.h": "auto t = steady_clock::now();"}, "must not read a clock"),
            ({"mapperd/peers/a.cc": '#include "libmapclient/src/b.h"'}, "must not include"),
            ({"libmapclient/src/a.cc": '#include "mapperd/api/b.h"'}, "must not include"),
            ({"tools/demo/a.cc": '#include "tests/support/b.h"'}, "must not include"),
            ({"common/a/a.h": '#include "common/b/b.h"',
              "common/b/b.h": '#include "common/a/a.h"'}, "in a cycle"),
        ]:
            with self.subTest(want):
                result = check(files)
                self.assertEqual(result.returncode, 1)
                self.assertIn(want, result.stdout)


if __name__ == "__main__":
    unittest.main()
