#include "tools/sim/opensm.h"

#include "fmt/core.h"
#include "tools/sim/logs.h"

namespace mapperd::test {
namespace {

constexpr char kSubnetUp[] = "-> SUBNET UP";  // The arrow leaves out a verbose log's banner.

}  // namespace

absl::StatusOr<std::unique_ptr<OpenSm>> OpenSm::Start(Simulator& simulator, Guid node,
                                                      OpenSmOptions options) {
  std::unique_ptr<OpenSm> opensm(new OpenSm(simulator, node));
  if (absl::Status status = opensm->Restart(std::move(options)); !status.ok()) return status;
  return opensm;
}

OpenSm::~OpenSm() { Kill().IgnoreError(); }

absl::Status OpenSm::Kill() {
  if (process_) process_->Stop(SIGKILL);
  return simulator_.DetachDeadClients();
}

absl::Status OpenSm::Restart(std::optional<OpenSmOptions> options) {
  if (options) options_ = *std::move(options);
  absl::Status status = Kill();
  // The machine's own files, which the defaults name, must not shape a test.
  std::string config;
  for (const char* key : {"partition_config_file", "qos_policy_file", "prefix_routes_file"}) {
    config += fmt::format("{} {}\n", key, (scratch_ / key).string());
  }
  status.Update(ReplaceFile(scratch_ / "opensm.conf", config + options_.config + "\n"));
  if (!status.ok()) return status;

  // -d2 flushes the log at every line.
  absl::StatusOr<Command> command =
      simulator_.At(node_,
                    {"opensm", "-F", scratch_ / "opensm.conf", "-f", scratch_ / "opensm.log", "-d2",
                     "--dump_files_dir", directory()},
                    Program::kOpenSm);
  if (!command.ok()) return command.status();
  if (options_.dumps) command->argv.insert(command->argv.end(), {"-D", "0x43"});
  command->environment["OSM_CACHE_DIR"] = directory();
  command->environment["OSM_TMP_DIR"] = directory();
  if (!options_.library_path.empty()) {
    command->environment["LD_LIBRARY_PATH"] = options_.library_path;
  }
  for (const auto& [name, value] : options_.environment) command->environment[name] = value;
  command->log = scratch_ / "console.log";

  absl::StatusOr<Process> process = Process::Start(*command);
  if (!process.ok()) return process.status();
  process_ = *std::move(process);
  return absl::OkStatus();
}

std::string OpenSm::Log() const { return ReadLog(scratch_ / "opensm.log"); }

int OpenSm::CountInLog(std::string_view text) const { return CountOf(Log(), text); }

absl::Status OpenSm::WaitFor(const std::function<bool()>& condition, const std::string& what,
                             Duration deadline) {
  const bool in_time = WaitUntil([&] { return condition() || !process_->Running(); }, deadline);
  if (condition()) return absl::OkStatus();
  const std::string said = Log() + ReadLog(scratch_ / "console.log");
  return absl::DeadlineExceededError(
      fmt::format("OpenSM {} before it had {}:\n{}", in_time ? "ended" : "ran out of time", what,
                  said.substr(said.size() - std::min<std::size_t>(said.size(), 4000))));
}

absl::Status OpenSm::WaitForLog(std::string_view text, int count, Duration deadline) {
  return WaitFor([&] { return CountInLog(text) >= count; },
                 fmt::format("logged '{}' {} times", text, count), deadline);
}

absl::Status OpenSm::WaitForSweeps(int count, Duration deadline) {
  return WaitFor([&] { return sweeps() >= count; }, fmt::format("swept {} times", count), deadline);
}

int OpenSm::sweeps() const { return subnet_ups() + CountInLog("local sweep done"); }

absl::Status OpenSm::WaitForSubnetUp(int count, Duration deadline) {
  return WaitForLog(kSubnetUp, count, deadline);
}

int OpenSm::subnet_ups() const { return CountInLog(kSubnetUp); }

absl::StatusOr<std::string> OpenSm::RunIbdmchk() const {
  const absl::StatusOr<Finished> outcome =
      Run({.argv = {"ibdmchk", "-s", "opensm-subnet.lst", "-f", "opensm.fdbs", "-m",
                    "opensm.mcfdbs", "-a"},
           .directory = directory()});
  if (!outcome.ok()) return outcome.status();
  return outcome->output + outcome->errors;
}

}  // namespace mapperd::test
