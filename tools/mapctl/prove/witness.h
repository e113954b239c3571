// Watches a job's processes on this host, and gathers the evidence.
#pragma once

#include <chrono>
#include <functional>
#include <set>
#include <string>

#include "common/base/files.h"
#include "tools/mapctl/prove/ledger.h"
#include "tools/mapctl/prove/links.h"
#include "tools/mapctl/prove/processes.h"
#include "tools/mapctl/prove/rdma.h"
#include "tools/mapctl/prove/sockets.h"

namespace mapperd::prove {

// Nothing here fails: what cannot be learnt becomes a gap in the evidence.
class Witness {
 public:
  using Clock = std::chrono::steady_clock;

  Witness();

  // One of these two comes first. Join is for processes that are already running; Expect is for a
  // child that this process is about to start, and returns the value for its MAPCTL_WITNESS.
  void Join(const std::set<Pid>& processes);
  std::string Expect();

  // Follows `roots` and their descendants until `deadline`, or until `wake` can be read.
  void Watch(const std::set<Pid>& roots, Clock::time_point deadline, int wake = -1);

  // The names of the programs that an expected child has run.
  const std::multiset<std::string>& programs() const { return programs_; }

  Evidence Finish();

 private:
  struct Survey {
    std::map<Inode, ProcessFacts> sockets;  // With the oldest holder of each.
    bool has_verbs = false;
  };

  Survey SurveyProcesses();
  bool HasOtherWitness(Pid pid) const;
  void Look();
  void LookAtDatagrams(const Survey& survey);
  void LookAtQueuePairs();
  void TakeNews();
  void TakeNotices();
  void Settle();
  void ReportSockets(const Links& links);
  void ReportCounters(const Links& links);
  void FallBack(const std::string& why);

  template <typename T>
  T Need(absl::StatusOr<T> result, const char* what);

  Evidence evidence_;
  Closings closings_;
  std::string name_;  // Of the socket for notices.
  Descriptor notices_;
  // Ports are read before interfaces at the start, and after them at the end, so that an interface
  // never seems to have sent a port's packets as its own.
  std::map<std::string, Port> first_ports_;
  Links first_links_;

  std::set<Pid> processes_;  // At the last look.
  std::set<Pid> hidden_;     // Those of them that could not be read.
  std::set<Inode> known_;
  Ledger ledger_;
  std::map<std::string, std::set<Pid>> owners_;  // Of queue pairs, the job's and others', by port.
  std::multiset<std::string> programs_;
  bool needs_interfaces_ = false;

  const Clock::time_point began_ = Clock::now();
  Clock::duration cost_{};  // The CPU time of all looks.
  Clock::duration pause_;
  Clock::time_point next_look_;
};

// Watches running processes, and their descendants, for `time`.
Evidence WatchRunning(const std::set<Pid>& processes, std::chrono::milliseconds time);

std::string HostName();

}  // namespace mapperd::prove
