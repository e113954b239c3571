// One thing that is wrong with a fabric, and what to do about it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/fabric/ids.h"

namespace mapperd {

struct Finding {
  enum class Severity : std::uint8_t {
    kCritical,  // Jobs fail or hang, or may.
    kWarning,   // Jobs are slower, or one fault from failing.
    kAdvice
  };
  Severity severity = Severity::kWarning;
  std::string kind;     // A fixed word for scripts, such as "slow-link".
  std::string summary;  // One printable line, like the next.
  std::string next_step;
  std::vector<PortId> cables;  // Those concerned, each by either end.
  std::vector<Guid> nodes;     // Those concerned, where no cable is.

  friend bool operator==(const Finding&, const Finding&) = default;
};

}  // namespace mapperd
