// This host's processes, as /proc shows them to this user. A process may end while it is being
// read, so no function here fails. What is gone or hidden is left out.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <set>
#include <vector>

#include "common/base/subprocess.h"
#include "tools/mapctl/prove/socket_tracker.h"

namespace mapperd::prove {

struct ProcessFacts {
  Pid parent{};
  uid_t user = 0;
  std::chrono::milliseconds age{};
};
// Returns nothing for a process that has ended or is ending, and for a kernel thread.
std::optional<ProcessFacts> FactsOf(Pid pid);

struct OpenFiles {
  std::set<Inode> sockets;
  bool has_verbs = false;  // An RDMA device is open.
};
// Returns nothing if this user may not inspect the process.
std::optional<OpenFiles> OpenFilesOf(Pid pid);

Environment EnvironmentOf(Pid pid);
// Whether `pid` is known to be in a different namespace from this process. `kind` is "net" or
// "uts".
bool IsInOtherNamespace(Pid pid, const char* kind);
Pid ProcessOfThread(Pid thread);

std::set<Pid> AllProcesses();
std::set<Pid> WithDescendants(const std::set<Pid>& roots);

// Lists a folder that may vanish meanwhile.
std::vector<std::filesystem::path> Entries(const std::filesystem::path& folder);

}  // namespace mapperd::prove
