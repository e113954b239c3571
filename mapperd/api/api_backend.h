// Answers the local clients' requests: itself if this node can, and else through the tree.
#pragma once

#include "mapperd/agent/agent.h"
#include "mapperd/api/backend.h"
#include "mapperd/coordinator/coordinator.h"

namespace mapperd {

class ApiBackend final : public Backend {
 public:
  // `coordinator` and `history` are null on an agent.
  ApiBackend(const Settings& settings, const StatusRegistry& registry, Agent& agent,
             Coordinator* coordinator, Store* history)
      : settings_(settings),
        registry_(registry),
        agent_(agent),
        coordinator_(coordinator),
        history_(history) {}

  absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change) override;
  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) override;
  absl::StatusOr<Map> MapAt(Epoch epoch) override;
  absl::StatusOr<std::vector<NodeStatus>> Nodes() override;

  // Answers an errand that has reached a candidate which can.
  absl::StatusOr<std::string> Serve(const ForwardedRequest& errand);

 private:
  absl::Status NeedsCandidate(std::string_view what) const;

  const Settings& settings_;
  const StatusRegistry& registry_;
  Agent& agent_;
  Coordinator* const coordinator_;
  Store* const history_;
};

}  // namespace mapperd
