// Answers the local clients' requests: itself if this node can, and else through the tree.
#pragma once

#include "mapperd/cluster/agent.h"
#include "mapperd/coordinator/coordinator.h"
#include "mapperd/service/backend.h"

namespace mapperd {

class Desk final : public Backend {
 public:
  // `coordinator` and `history` are null on an agent.
  Desk(const Settings& settings, const Board& board, Agent& agent, Coordinator* coordinator,
       Store* history)
      : settings_(settings),
        board_(board),
        agent_(agent),
        coordinator_(coordinator),
        history_(history) {}

  absl::StatusOr<Outcome> Apply(const Change& change) override;
  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t most) override;
  absl::StatusOr<Map> MapAt(Epoch epoch) override;
  absl::StatusOr<std::vector<NodeStatus>> Nodes() override;

  // Answers an errand that has reached a candidate which can.
  absl::StatusOr<std::string> Serve(const Errand& errand);

 private:
  absl::Status NeedsCandidate(std::string_view what) const;

  const Settings& settings_;
  const Board& board_;
  Agent& agent_;
  Coordinator* const coordinator_;
  Store* const history_;
};

}  // namespace mapperd
