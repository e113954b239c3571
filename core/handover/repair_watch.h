// Tells when the tables that OpenSM keeps after a refused hand-over need a routing engine. Pure.
#pragma once

#include <optional>
#include <set>
#include <string_view>

#include "core/fabric/routes.h"

namespace mapperd {

class RepairWatch {
 public:
  // Returns what is wrong with `routes`, such as "a route between hosts is broken or missing", or
  // nothing if they need no repair. They need not be aligned with `fabric`. `manager` is the SM's
  // port. Some engines leave credit loops, or switches that the SM cannot reach by LID. Those that
  // the first call finds are therefore no reason for a repair.
  std::optional<std::string_view> Check(const Fabric& fabric, const Routes& routes, Guid manager);

 private:
  struct Flaws {
    std::set<Guid> out_of_reach;  // The end ports with no route to the SM, or none from the SM.
    bool has_credit_loop = false;
  };
  std::optional<Flaws> inherited_;
};

}  // namespace mapperd
