// Connects the gRPC service to the RequestRouter. It encodes the service's calls as API requests,
// and it answers the API requests that the router assigns to this node.
#pragma once

#include "mapperd/agent/agent.h"
#include "mapperd/api/api_server.h"
#include "mapperd/coordinator/coordinator.h"
#include "mapperd/requests/request_router.h"

namespace mapperd {

class ApiBackend final : public Backend {
 public:
  struct Parts {
    const Settings& settings;
    const StatusRegistry& registry;
    requests::RequestRouter& router;
    Agent& agent;
    Coordinator* coordinator = nullptr;  // Null on an agent.
    Store* store = nullptr;              // Null on an agent.
  };

  explicit ApiBackend(const Parts& parts) : parts_(parts) {}

  absl::StatusOr<ChangeOutcome> Apply(const AdminChange& change) override;
  absl::StatusOr<std::vector<EpochRecord>> History(std::size_t max_records) override;
  absl::StatusOr<Map> MapAt(Epoch epoch) override;  // Never forwarded: a map is too large.
  absl::StatusOr<std::vector<NodeStatus>> Nodes() override;

  // Answers an API request of this node or of another one. Only for a candidate. May block.
  absl::StatusOr<std::string> Answer(const ForwardedRequest& request) const;

 private:
  absl::Status NeedsCandidate(std::string_view limitation) const;

  const Parts parts_;
};

}  // namespace mapperd
