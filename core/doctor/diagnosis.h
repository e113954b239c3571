// `mapctl doctor`: finds what is wrong with a fabric. Pure. docs/doctor.md gives each check's rule,
// and diagnosis.cc says how to add a check.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/health.h"
#include "core/fabric/map.h"
#include "core/fabric/problem.h"
#include "core/util/parallel.h"
#include "core/util/printable.h"
#include "core/verify/balance.h"
#include "core/verify/report.h"

namespace mapperd {

// One thing that is wrong with a fabric, and what to do about it.
struct Finding {
  enum class Severity : std::uint8_t {
    kCritical,  // Jobs fail or hang, or are at risk of it.
    kWarning,   // Jobs are slower, or one more fault would make them fail.
    kAdvice     // Worth a look, but may be intended.
  };
  Severity severity = Severity::kWarning;
  std::string kind;            // A stable name for scripts, such as "slow-link".
  std::string summary;         // One printable line.
  std::string next_step;       // One printable line.
  std::vector<PortId> cables;  // The cables concerned, each given by either end.
  std::vector<Guid> nodes;     // The nodes concerned, where the finding is not about a cable.

  friend bool operator==(const Finding&, const Finding&) = default;
};

// Where the LFTs come from: nowhere (a bare dump), the daemon or a saved map, or --tables.
enum class TableSource { kNone, kMap, kFiles };

// What doctor knows besides the map. If a field holds an error, its message says why that part is
// not known.
struct Evidence {
  struct Daemon {
    std::string host;  // Printable.
    bool is_live = false;
    bool is_candidate = false;
  };

  TableSource tables = TableSource::kNone;
  // The names of the --tables files that are incomplete, by the switch that each file is for.
  std::map<Guid, std::string> incomplete_files;
  std::vector<Duplicate> duplicates;  // Found in a dump. A daemon reports its own in `health`.
  std::set<Guid> masters;             // The ports whose SM may be master. If empty, any may be.
  absl::StatusOr<Health> health = absl::NotFoundError("a file holds no counters and no history");
  absl::StatusOr<std::vector<Daemon>> daemons =
      absl::NotFoundError("a file does not say which daemons run");
  std::vector<Problem> problems;  // What `mapctl status` shows.
};

struct Diagnosis {
  // A check that was left out, wholly or in part.
  struct Gap {
    std::string check;  // A stable name for scripts.
    std::string reason;
  };

  std::vector<Finding> findings;  // Most severe first, and grouped by kind within a severity.
  std::vector<Gap> unchecked;
  std::optional<Pairs> host_pairs;  // Empty without tables.
  std::optional<Balance> balance;   // Of the tables. Empty if any host route is unknown.
  Routing computed;                 // The routes that mapperd would compute.
  Balance attainable;               // The balance of `computed`.
  // The fraction by which each score in `attainable` exceeds the score in `balance`. Empty if the
  // scores are not comparable. The gain is not a finding, because a healthy fabric may have much to
  // gain.
  std::optional<Balance> gain;
};

// Costs about as much as routing the fabric once.
Diagnosis Diagnose(const Map& map, const Evidence& evidence, ParallelFor parallel = Serially);

std::string_view ToString(Finding::Severity severity);  // "critical", "warning" or "advice".

}  // namespace mapperd
