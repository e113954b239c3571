#include "tools/bench/bench.h"

#include <algorithm>
#include <ctime>

#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "fmt/core.h"
#include "tools/sim/site.h"

namespace mapperd::test {

void BringUp(Site& site, const std::string& engine) {
  if (engine.empty()) site.StartDaemon("mode = 'route'\n");
  Must(site.StartOpenSm(engine.empty() ? kWithPlugin : engine).WaitForSubnetUp(1, kPatience));
  if (engine.empty()) site.Settle(site.fabric());
}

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

void PrintSteps(const std::vector<EpochRecord>& history, std::string_view cause) {
  std::map<StepKind, std::vector<double>> steps;
  std::vector<double> blocks;
  std::vector<double> waves;
  for (const EpochRecord& record : history) {
    if (!record.cause.starts_with(cause)) continue;
    blocks.push_back(record.blocks);
    waves.push_back(record.waves);
    for (const EpochRecord::Step& step : record.steps)
      steps[step.kind].push_back(Seconds(step.took));
  }
  if (blocks.empty()) return;
  fmt::print("  {}: {} blocks in {} waves; ms:", cause, Median(blocks), Median(waves));
  for (const auto& [kind, seconds] : steps) {
    fmt::print(" {} {:.1f}", EpochRecord::Step{kind}.name(), 1e3 * Median(seconds));
  }
  fmt::print("\n");
}

double CpuSeconds(pid_t pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) {
    throw std::runtime_error("a process has ended");
  }
  return time.tv_sec + time.tv_nsec * 1e-9;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace mapperd::test
