// Says what is wrong with a fabric. docs/doctor.md gives each check's rule.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/doctor/finding.h"
#include "core/fabric/health.h"
#include "core/fabric/map.h"
#include "core/fabric/problem.h"
#include "core/util/parallel.h"
#include "core/util/printable.h"
#include "core/verify/balance.h"
#include "core/verify/report.h"

namespace mapperd {

// Where the LFTs come from: nowhere (a bare dump), the daemon or a saved map, or --tables.
enum class TableSource { kNone, kMap, kFiles };

// What is known besides the map. The message of an error says why that part is not known.
struct Evidence {
  struct Daemon {
    std::string host;  // Printable.
    bool is_live = false;
    bool is_candidate = false;
  };

  TableSource tables = TableSource::kNone;
  std::map<Guid, std::string> incomplete_files;  // By the switch whose table each should hold.
  std::vector<Duplicate> duplicates;             // In a dump. A daemon's are in `health`.
  std::set<Guid> masters;                        // The ports that may be master. Empty for any.
  absl::StatusOr<Health> health = absl::NotFoundError("a file holds no counters and no history");
  absl::StatusOr<std::vector<Daemon>> daemons =
      absl::NotFoundError("a file does not say which daemons run");
  std::vector<Problem> problems;  // The daemon's own.
};

struct Diagnosis {
  // A check that was left out, wholly or in part.
  struct Gap {
    std::string check;  // A fixed word for scripts.
    std::string reason;
  };

  std::vector<Finding> findings;  // Worst first. In one severity, those of a kind stand together.
  std::vector<Gap> unchecked;
  std::optional<Pairs> host_pairs;  // None without tables.
  std::optional<Balance> balance;   // Of the tables. None unless every host route is known.
  Routing computed;                 // What mapperd would compute.
  Balance attainable;               // Of those routes.
  // By what part each attainable score is above the present one. None unless they compare like
  // with like. It is no finding, since a healthy fabric may have much to gain.
  std::optional<Balance> gain;
};

// Costs about as much as routing the fabric once.
Diagnosis Diagnose(const Map& map, const Evidence& evidence, ParallelFor parallel = Serially);

std::string_view ToString(Finding::Severity severity);  // "critical", "warning" or "advice".

}  // namespace mapperd
