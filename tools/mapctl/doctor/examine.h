// Gathers what the daemon or the files say of a fabric, and has it diagnosed.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/doctor/diagnosis.h"
#include "tools/mapctl/commands.h"

namespace mapperd::mapctl {

struct Examination : Diagnosis {
  Map map;                         // As LoadMap gives it: a dump without tables is not routed.
  std::vector<std::string> notes;  // The daemon's: worth knowing, but no fault.
};

// Reads --file, --tables and --node-name-map. `masters` names the nodes that may run the master SM.
absl::StatusOr<Examination> Examine(const Options& options,
                                    const std::vector<std::string>& masters = {});

}  // namespace mapperd::mapctl
