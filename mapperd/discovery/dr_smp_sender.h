// Sends directed-route SMPs to switches and to their neighbours, and routes around dead links.
//
// Most replies do not say which node sent them. So a route to a switch is first verified: a
// NodeInfo request on that route must return the switch's GUID. Queries use only verified routes.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "mapperd/discovery/mad_pipeline.h"
#include "mapperd/discovery/route_finder.h"
#include "mapperd/discovery/silence.h"

namespace mapperd {

struct SmpQuery {
  // With port 0, the query is for that node itself: a switch, or the local adapter. With any other
  // port, the query is for the node behind that port.
  PortId to;
  std::optional<PortId> target;  // MadRequest::target, if not the node that is known to be at `to`.
  Attribute attribute{};
  std::uint32_t modifier = 0;
  RetryPolicy retry = RetryPolicy::kNormal;
  bool urgent = false;
  std::function<bool()> needed;               // As in MadRequest.
  std::function<void(const MadReply*)> done;  // Gets null if no reply came.
};

class DrSmpSender {
 public:
  // Called when a switch has missed two or more attempts to verify a route, and when it is found to
  // be silent. `tried` holds the ports on the routes that were tried.
  using UnresponsiveCallback = std::function<void(Guid node, const PortPenalties& tried)>;

  // With `low_latency`, two routes to a switch are verified in parallel, so that a single fault
  // causes no wait. Queries for verified switches then also go ahead of verifications, which may
  // never be answered.
  //
  // A switch in `known_silent` is not waited for. It gets one quick attempt, and without
  // `low_latency` only when its next try is due.
  DrSmpSender(MadPipeline& pipeline, RouteFinder& finder, const SilentSwitches& known_silent,
              bool low_latency, UnresponsiveCallback on_unresponsive = {})
      : pipeline_(pipeline),
        finder_(finder),
        known_silent_(known_silent),
        low_latency_(low_latency),
        on_unresponsive_(std::move(on_unresponsive)) {}

  void Get(SmpQuery query);
  // Records that `node` has just returned its GUID on `route`.
  void NoteVerifiedRoute(Guid node, const DirectedRoute& route);

  // The switches that answered on no route, or to which no route was found.
  const std::set<Guid>& silent() const { return silent_; }
  bool HasAnswered(Guid node) const;
  std::size_t routes_verified() const { return routes_verified_; }  // Other than the empty route.
  std::size_t OpenVerifications() const;
  // The SmpQuery::to of the queries that have not ended, sorted.
  std::vector<PortId> OpenQueries() const;
  // Records in `silences` which switches have been tried in vain, and removes those that have
  // answered. Returns the switches that it removed.
  std::vector<Guid> UpdateSilences(SilentSwitches& silences) const;

  // Queues one more verification of the route to every switch that was queried. A switch whose
  // route now leads to another node is added to misrouted(). A cable has then moved, and some
  // replies may have come from the wrong node.
  void RecheckRoutes();
  const std::set<Guid>& misrouted() const { return misrouted_; }

 private:
  struct SwitchState {
    std::optional<DirectedRoute> route;  // The last route that was verified.
    int route_version = 0;               // How often `route` has been set.
    PortPenalties penalties;
    int verification = 0;  // The id of the verification in progress, or 0.
    bool was_queried = false;
    bool was_tried = false;  // A verification has been sent.
    // Queries that wait for the verification, each with its `is_resent` flag for Dispatch().
    std::vector<std::pair<SmpQuery, bool>> waiting;
  };

  void Dispatch(SmpQuery query, bool is_resent);
  void VerifyRoute(Guid node);
  void EndVerification(SwitchState& state);

  MadPipeline& pipeline_;
  RouteFinder& finder_;
  const SilentSwitches& known_silent_;
  bool low_latency_;
  UnresponsiveCallback on_unresponsive_;
  absl::node_hash_map<Guid, SwitchState> switches_;
  std::set<Guid> silent_;
  std::set<Guid> misrouted_;
  absl::flat_hash_map<PortId, int> open_queries_;
  int verifications_ = 0;
  std::size_t routes_verified_ = 0;
};

}  // namespace mapperd
