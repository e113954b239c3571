// The other nodes, as the coordinator sees them.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/fabric/host_report.h"
#include "core/fabric/map.h"

namespace mapperd {

// Any thread may call it.
class Quorum {
 public:
  struct RoundRequest {
    std::shared_ptr<const Map> previous;
    std::shared_ptr<const Map> next;
    bool has_probed = false;  // The last round's objections have been looked into.
    absl::FunctionRef<bool()> is_repair;
    absl::FunctionRef<bool()> is_interrupted;  // A fault may need the floor.
  };

  virtual ~Quorum() = default;

  // Holds a round, and writes the answers into `record` and the ports in question into `disputed`.
  //   Cancelled    an objection or a fault comes first: probe, and propose again
  //   Unavailable  no majority
  virtual absl::Status RunRound(const RoundRequest& request, EpochRecord& record,
                                std::set<Guid>& disputed) = 0;

  // Makes a committed map the active one on every node, and returns once it is on this one. False
  // if this node no longer leads, or has a later epoch.
  virtual bool Announce(std::shared_ptr<const Map> map, const EpochRecord& record,
                        bool installed) = 0;

  virtual std::vector<std::shared_ptr<const HostReport>> Reports() const = 0;  // Of live nodes.
};

}  // namespace mapperd
