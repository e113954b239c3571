#include "tools/mapctl/prove/processes.h"

#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <fstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"

namespace mapperd::prove {
namespace {

namespace fs = std::filesystem;

fs::path ProcFolder(Pid pid) { return "/proc/" + std::to_string(static_cast<int>(pid)); }

std::string ProcFile(Pid pid, const char* name) {
  return ReadFile(ProcFolder(pid) / name, 1 << 24).value_or("");
}

std::string LinkTarget(const fs::path& link) {
  std::error_code gone;
  return fs::read_symlink(link, gone);
}

// The first number after "NAME:" in a status file.
std::optional<unsigned> StatusField(const std::string& status, const std::string& name) {
  const std::size_t at = status.find('\n' + name + ':');
  if (at == std::string::npos) return std::nullopt;
  return std::strtoul(status.c_str() + at + name.size() + 2, nullptr, 10);
}

}  // namespace

std::vector<fs::path> Entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code gone;
  for (fs::directory_iterator at(folder, gone); at != end(at); at.increment(gone)) {
    entries.push_back(at->path());
  }
  return entries;
}

std::optional<ProcessFacts> FactsOf(Pid pid) {
  const std::string status = ProcFile(pid, "status");
  const std::string stat = ProcFile(pid, "stat");
  // The second field is the name, which may hold any bytes. So parse from the third. See proc(5).
  constexpr std::size_t kStartTime = 22 - 3;
  const std::vector<std::string> fields =
      absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
  std::int64_t ticks = 0;
  if (!StatusField(status, "VmSize") || fields.size() <= kStartTime ||
      !absl::SimpleAtoi(fields[kStartTime], &ticks)) {
    return std::nullopt;
  }
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return ProcessFacts{.parent = static_cast<Pid>(StatusField(status, "PPid").value_or(0)),
                      .user = StatusField(status, "Uid").value_or(0),
                      .age = std::chrono::milliseconds(now.tv_sec * 1000 + now.tv_nsec / 1'000'000 -
                                                       ticks * 1000 / sysconf(_SC_CLK_TCK))};
}

std::optional<OpenFiles> OpenFilesOf(Pid pid) {
  if (LinkTarget(ProcFolder(pid) / "exe").empty())
    return std::nullopt;  // exe and fd/ need the same right.
  OpenFiles files;
  for (const fs::path& descriptor : Entries(ProcFolder(pid) / "fd")) {
    const std::string target = LinkTarget(descriptor);
    if (target.starts_with("socket:[")) {
      files.sockets.insert(Inode{std::strtoull(&target[target.find('[') + 1], nullptr, 10)});
    }
    if (target.starts_with("/dev/infiniband/uverbs")) files.has_verbs = true;
  }
  return files;
}

Environment EnvironmentOf(Pid pid) {
  return mapclient::ParseVariables(absl::StrSplit(ProcFile(pid, "environ"), '\0'));
}

bool IsInOtherNamespace(Pid pid, const char* kind) {
  const std::string theirs = LinkTarget(ProcFolder(pid) / "ns" / kind);
  return !theirs.empty() && theirs != LinkTarget(fs::path("/proc/self/ns") / kind);
}

Pid ProcessOfThread(Pid thread) {
  const auto group = StatusField(ProcFile(thread, "status"), "Tgid");
  return group ? static_cast<Pid>(*group) : thread;
}

std::set<Pid> AllProcesses() {
  std::set<Pid> pids;
  for (const fs::path& entry : Entries("/proc")) {
    if (int pid = 0; absl::SimpleAtoi(entry.filename().string(), &pid)) pids.insert(Pid{pid});
  }
  return pids;
}

std::set<Pid> WithDescendants(const std::set<Pid>& roots) {
  std::set<Pid> found = roots;
  for (std::vector<Pid> next(roots.begin(), roots.end()); !next.empty();) {
    const Pid parent = next.back();
    next.pop_back();
    for (const fs::path& thread : Entries(ProcFolder(parent) / "task")) {
      std::ifstream children(thread / "children");
      for (int child = 0; children >> child;) {
        if (found.insert(Pid{child}).second) next.push_back(Pid{child});
      }
    }
  }
  return found;
}

}  // namespace mapperd::prove
