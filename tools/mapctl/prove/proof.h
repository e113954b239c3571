// Combines the evidence from all hosts and ranks, and decides which network carried the job. Pure.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "tools/mapctl/prove/evidence.h"

namespace mapperd::prove {

struct HostTraffic {
  // False if the host has gaps and no counted bytes.
  bool HasEvidence() const { return gaps.empty() || own.Sum() + shared.Sum() > 0; }

  std::string host;  // Or "ranks 2-3", for those that never reported.
  Bytes own;         // Certainly sent by the job.
  Bytes shared;      // From counters that others add to: the job sent some, all or none of these.
  std::set<std::string> notes;
  std::set<std::string> gaps;
};

enum class Conclusion {
  // Ethernet carried at most 1% of the job's bytes, even if every byte on a shared Ethernet counter
  // was the job's.
  kFabric,
  // Ethernet carried over 1% of the bytes that were seen, even if every byte on a shared fabric
  // counter was the job's.
  kEthernet,
  kUnproven,
};

struct Proof {
  std::vector<HostTraffic> rows;  // By host.
  HostTraffic total;
  Conclusion conclusion = Conclusion::kUnproven;
  std::string reason;  // A sentence for people, with no full stop.
};

// Several monitors may report from one host. A counter that more than one of them has read counts
// once.
Proof BuildProof(std::span<const Evidence> evidence);

// "0 B", "999 B", "1.00 kB", "12.3 GB".
std::string FormatBytes(std::uint64_t bytes);

}  // namespace mapperd::prove
