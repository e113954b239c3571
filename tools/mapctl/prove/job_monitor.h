// Watches a job's processes on this host, and gathers the evidence.
#pragma once

#include <chrono>
#include <set>
#include <string>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "tools/mapctl/prove/interfaces.h"
#include "tools/mapctl/prove/processes.h"
#include "tools/mapctl/prove/socket_tracker.h"
#include "tools/mapctl/prove/sockets.h"

namespace mapperd::prove {

// No method fails. Whatever cannot be measured is recorded as a gap in the evidence.
class JobMonitor {
 public:
  JobMonitor();

  // Call one of these two first. Join is for processes that are already running; Expect is for a
  // child that this process is about to start, and returns the value for its MAPCTL_WITNESS.
  void Join(const std::set<Pid>& processes);
  std::string Expect();

  // Follows `roots` and their descendants until `deadline`, or until `wake` becomes readable.
  void Watch(const std::set<Pid>& roots, Clock::time_point deadline, int wake = -1);

  // The names of the programs that an expected child has run.
  const std::multiset<std::string>& programs() const { return programs_; }

  Evidence Finish();

 private:
  struct ProcessScan {
    std::map<Inode, ProcessFacts> sockets;  // With the oldest holder of each.
    bool has_verbs = false;
  };

  ProcessScan ScanProcesses();
  bool HasOtherMonitor(Pid pid) const;
  void Scan();

  void ScanQueuePairs();
  void TakeEvents();
  void TakeNotices();
  void AwaitFinalCounts();
  void ReportSockets(const Interfaces& interfaces);
  void ReportCounters(const Interfaces& interfaces);
  // Makes the evidence include whole interfaces' counters, because sockets may have been missed.
  void UseInterfaceCounters(const std::string& why);

  // Returns the value. On an error it records a gap, and returns an empty value.
  template <typename T>
  T ValueOrGap(absl::StatusOr<T> result, const char* what);

  Evidence evidence_;
  ClosedSockets closed_sockets_;
  std::string name_;  // Of the socket for notices.
  Descriptor notices_;
  // Ports are read before interfaces at the start, and after them at the end, so that an interface
  // never seems to have sent a port's packets as its own.
  std::map<std::string, RdmaPort> first_ports_;
  Interfaces first_interfaces_;

  std::set<Pid> processes_;  // As of the last scan.
  std::set<Pid> hidden_;     // Those of them that could not be read.
  std::set<Inode> known_;    // Sockets that have been classified.
  SocketTracker tracker_;
  std::map<std::string, std::set<Pid>> owners_;  // Of queue pairs, the job's and others', by port.
  std::multiset<std::string> programs_;
  bool needs_interfaces_ = false;

  const Clock::time_point began_ = Clock::now();
  Clock::duration cost_{};  // The CPU time of all scans.
  Clock::duration pause_;
  Clock::time_point next_scan_;
};

// Watches running processes, and their descendants, for `time`.
Evidence WatchRunning(const std::set<Pid>& processes, std::chrono::milliseconds time);

std::string HostName();

}  // namespace mapperd::prove
