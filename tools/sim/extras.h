// Starts a site's daemon with extras_preload.cc, for the tests and the benchmark of observe mode.
#pragma once

#include "tools/sim/site.h"

namespace mapperd::test {

// `environment` chooses the extras. The daemon writes to the site's log.
inline Process StartWithExtras(Site& site, const std::string& settings,
                               const std::map<std::string, std::string>& environment) {
  const std::filesystem::path folder = site.simulator().directory();
  if (!std::filesystem::is_symlink(folder / "extras.so")) {
    std::filesystem::create_symlink(Built("test-bin/libmapperd-extras.so"), folder / "extras.so");
  }
  Command command = site.DaemonCommand(settings);
  command.environment["LD_PRELOAD"] += ":./extras.so";
  command.environment.insert(environment.begin(), environment.end());
  command.log = folder / "mapperd.log";
  return Must(Process::Start(command));
}

}  // namespace mapperd::test
