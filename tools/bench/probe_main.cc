// mapperd-probe [COMMAND...]
//
// Runs a Prober in a process of its own, since the shim ties a process to one simulator. It obeys
// its arguments, or else lines on its standard input, and keeps the fabric last seen:
//   open ADAPTER|- PORT WINDOW  comes first
//   discover, refresh GUID..., ports GUID...
//   poll, audit                 print the switches that differ
//   managers                    prints "GUID STATE PRIORITY" for each
//   dump, tables, probes        print the fabric, the switches' tables, the number of probes sent
//   compare                     prints how a discovery from nothing differs, if it does
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <sstream>

#include "core/fabric/changes.h"
#include "core/formats/dump.h"
#include "core/formats/tables.h"
#include "fmt/core.h"
#include "mapperd/discovery/prober.h"

namespace mapperd {
namespace {

class Console {
 public:
  absl::Status Obey(const std::string& line) {
    std::istringstream words(line);
    std::string verb;
    words >> verb;
    if (verb == "open") return Open(words);
    if (!prober_) return absl::FailedPreconditionError("'open' comes first");
    std::vector<Guid> guids;
    for (std::uint64_t guid = 0; words >> std::hex >> guid;) guids.push_back(Guid{guid});

    if (verb == "discover") return Keep(prober_->Discover(seen_));
    if (verb == "refresh") return Keep(prober_->Refresh(seen_, guids));
    if (verb == "ports") return Keep(prober_->RefreshEndPorts(seen_, guids));
    if (verb == "poll") return Print(prober_->Poll(seen_, seen_.switches()));
    if (verb == "audit") return Print(prober_->Audit(seen_, seen_.switches()));
    if (verb == "managers") return PrintManagers();
    if (verb == "compare") return Compare();
    if (verb == "dump") {
      fmt::print("{}", FormatDump(seen_));
    } else if (verb == "tables") {
      const Routes routes = RoutesFromTables(seen_, prober_->ReadTables(seen_, seen_.switches()));
      if (!routes.unread.empty()) return absl::DataLossError("a table is incomplete");
      fmt::print("{}", FormatTables(seen_, routes, TableForm::kIbroute));
    } else if (verb == "probes") {
      fmt::print("{}\n", prober_->probes_sent());
    } else {
      return absl::InvalidArgumentError("unknown command: " + line);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Open(std::istream& words) {
    ProbeOptions options;
    words >> options.adapter >> options.port >> options.window;
    if (options.adapter == "-") options.adapter.clear();
    absl::StatusOr<std::unique_ptr<MadTransport>> transport = OpenUmad(options);
    if (!transport.ok()) return transport.status();
    prober_.emplace(*std::move(transport), options);
    return absl::OkStatus();
  }

  absl::Status Keep(absl::StatusOr<Fabric> fabric) {
    if (!fabric.ok()) return fabric.status();
    seen_ = *std::move(fabric);
    return absl::OkStatus();
  }

  static absl::Status Print(const absl::StatusOr<std::vector<Guid>>& guids) {
    if (!guids.ok()) return guids.status();
    for (const Guid guid : *guids) fmt::print("{} ", ToString(guid));
    return absl::OkStatus();
  }

  absl::Status PrintManagers() {
    const absl::StatusOr<std::vector<SubnetManager>> managers = prober_->ReadManagers(seen_);
    if (!managers.ok()) return managers.status();
    for (const SubnetManager& manager : *managers) {
      fmt::print("{} {} {}\n", ToString(manager.port), Raw(manager.state), manager.priority);
    }
    return absl::OkStatus();
  }

  absl::Status Compare() {
    const absl::StatusOr<Fabric> fresh = prober_->Discover();
    if (fresh.ok() && *fresh != seen_) fmt::print("differs: {}\n", Summarize(seen_, *fresh));
    return fresh.status();
  }

  std::optional<Prober> prober_;
  Fabric seen_;
};

}  // namespace
}  // namespace mapperd

int main(int argc, char** argv) {
  mapperd::Console console;
  const auto obey = [&](const std::string& line) {
    const absl::Status status = console.Obey(line);
    if (!status.ok()) fmt::print("{}\n", status.ToString());
    return status.ok();
  };
  if (argc > 1) return std::all_of(argv + 1, argv + argc, obey) ? 0 : 1;
  for (std::string line; std::getline(std::cin, line);) {
    obey(line);
    fmt::print("probe> ");
    std::fflush(stdout);
  }
}
