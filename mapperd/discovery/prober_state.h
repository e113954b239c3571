// What the sources of Prober share: prober.cc has the SMPs, and prober_gmp.cc the LID-routed MADs.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "mapperd/discovery/discovery_pass.h"
#include "mapperd/discovery/prober.h"
#include "mapperd/discovery/report_responder.h"

namespace mapperd {

// Stops a batch of one-attempt queries from waiting out a timeout for each port of a dead node.
class MissStreaks {
 public:
  void Note(Guid node, bool is_answered) { misses_[node] = is_answered ? 0 : misses_[node] + 1; }
  bool IsWorthAsking(Guid node) const {
    const auto found = misses_.find(node);
    return found == misses_.end() || found->second < FlowControl::kMaxOutstandingPerNode;
  }

 private:
  absl::flat_hash_map<Guid, int> misses_;
};

struct Prober::State {
  State(std::unique_ptr<MadTransport> opened, const ProbeOptions& options, Interrupted urgent);

  absl::StatusOr<Payload> GetLocal(Attribute attribute);
  // Not cached, because the SM may change the P_Key table in any sweep.
  absl::StatusOr<DefaultPartitionKey> ReadDefaultPartitionKey();
  absl::StatusOr<MadAddress> FindAdministrator();
  absl::Status SetSubscriptions(std::span<const Notice::Kind> kinds, bool subscribe);

  // Runs the submitted requests in the background. If urgent work comes while only overdue or slow
  // nodes are left, their requests are dropped.
  absl::Status RunQueries();
  // Runs the sender's queries, checks its routes again, and records which switches were silent.
  void RunVerifiedQueries(DrSmpSender& sender, const Interrupted& interrupted);

  // Runs a DiscoveryPass, and returns its edits of `seen`.
  absl::StatusOr<FabricEditor> RunPass(const Fabric& seen, const DiscoveryScope& scope,
                                       const Interrupted& interrupted = {});
  absl::StatusOr<Fabric> UpdatedFabric(const Fabric& seen, const DiscoveryScope& scope,
                                       const Interrupted& interrupted = {});
  absl::StatusOr<std::vector<Guid>> DifferingSwitches(const Fabric& seen,
                                                      const DiscoveryScope& scope,
                                                      const Interrupted& interrupted = {});

  ReportResponder transport;
  const Interrupted has_urgent_work;
  std::shared_ptr<const MKeys> m_keys = std::make_shared<const MKeys>();
  DiscoveryCache cache;
  MadPipeline pipeline;
  absl::flat_hash_set<Guid> failed_audit;  // Switches that failed an audit and await a refresh.
  std::optional<MadAddress> sa_address;    // The SA to which we last subscribed.
  bool is_subscribed_to_ports = false;     // To Notice::kPortKinds.
};

}  // namespace mapperd
