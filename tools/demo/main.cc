// mapperd-demo [DUMP]: shows mapperd at work on a simulated fabric. `tools/dev demo` runs it.
#include <exception>
#include <functional>
#include <string>

#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "core/util/printable.h"
#include "fmt/core.h"
#include "tools/demo/scenario.h"
#include "tools/demo/supervise.h"
#include "tools/sim/site.h"

namespace mapperd::demo {
namespace {

int ReportingFailure(const std::function<int()>& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    fmt::print(stderr, "mapperd-demo: {}\n", error.what());
    return 1;
  }
}

int Demonstrate(const char* dump) {
  const std::string name = dump ? Printable(dump) : "a fat tree of three levels";
  const Fabric fabric =
      dump ? test::Must(ParseDump(name, test::Must(ReadFile(dump, kMaxDumpBytes)))) : FatTree3(8);
  return Supervise([&] {
    return ReportingFailure(
        [&] { return RunScenario(name, fabric, /*is_fat_tree=*/!dump) ? 0 : 1; });
  });
}

}  // namespace
}  // namespace mapperd::demo

int main(int argc, char** argv) {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    fmt::print(stderr, "usage: mapperd-demo [DUMP]\n");
    return 2;
  }
  return mapperd::demo::ReportingFailure([&] { return mapperd::demo::Demonstrate(argv[1]); });
}
