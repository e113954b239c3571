#include "tools/bench/bench.h"

#include <algorithm>

#include "fmt/core.h"
#include "mapperd/fabric/generate.h"
#include "mapperd/fabric/text/dump.h"
#include "tests/support/site.h"

namespace mapperd::test {

Fabric BenchFabric(const std::string& name) {
  if (name.find_first_of("./") == std::string::npos) return Must(Generate(name));
  const std::filesystem::path path =
      std::filesystem::exists(name) ? std::filesystem::path(name) : SiteFile(name);
  return Must(ParseDump(name, Must(ReadFile(path, kMaxDumpBytes))));
}

int ForEachFabric(const std::vector<std::string>& named, const std::vector<std::string>& defaults,
                  const std::function<void(const std::string&)>& measure) {
  int status = 0;
  for (const std::string& name : named.empty() ? defaults : named) {
    try {
      measure(name);
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}: {}\n", name, error.what());
      status = 1;
    }
    std::fflush(stdout);
  }
  return status;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace mapperd::test
