// This host's processes, as /proc shows them to this user. Any may end while it is being read, so
// nothing here fails: what is gone or hidden is left out.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/mapctl/prove/ledger.h"

namespace mapperd::prove {

struct ProcessFacts {
  Pid parent{};
  uid_t user = 0;
  std::chrono::milliseconds age{};
};
// Nothing for a process that has ended or is ending, and for a thread of the kernel.
std::optional<ProcessFacts> FactsOf(Pid pid);

struct Holdings {
  std::set<Inode> sockets;
  bool has_verbs = false;  // An RDMA device is open.
};
// Nothing if this user may not look.
std::optional<Holdings> HoldingsOf(Pid pid);

std::map<std::string, std::string> EnvironmentOf(Pid pid);
// Whether `pid` is known to be in another namespace of that kind, "net" or "uts", than we are.
bool IsInOtherNamespace(Pid pid, const char* kind);
Pid ProcessOfThread(Pid thread);

std::set<Pid> AllProcesses();
std::set<Pid> WithDescendants(const std::set<Pid>& roots);

std::vector<std::filesystem::path> Entries(const std::filesystem::path& folder);

}  // namespace mapperd::prove
