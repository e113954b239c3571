// Puts the witnesses' evidence together, and says what it proves. Pure.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "tools/mapctl/prove/evidence.h"

namespace mapperd::prove {

struct Row {
  // False if all that is known of the host is why it is unknown.
  bool HasEvidence() const { return gaps.empty() || own.Sum() + shared.Sum() > 0; }

  std::string host;  // Or "ranks 2-3", for those that never reported.
  Bytes own;         // The job's for certain.
  Bytes shared;      // From counters that others add to: the job sent some, all or none of these.
  std::set<std::string> notes;
  std::set<std::string> gaps;
};

enum class Finding {
  kFabric,    // Ethernet carried at most 1%, whoever sent the shared bytes.
  kEthernet,  // It carried more of the bytes that were seen, whoever sent the shared ones.
  kUnproven,
};

struct Proof {
  std::vector<Row> rows;  // By host.
  Row total;
  Finding finding = Finding::kUnproven;
  std::string reason;  // A sentence for people, with no full stop.
};

// Any number of witnesses may be on one host. A counter that several have read counts once.
Proof Judge(std::span<const Evidence> evidence);

// "0 B", "999 B", "1.00 kB", "12.3 GB".
std::string FormatBytes(std::uint64_t bytes);

}  // namespace mapperd::prove
