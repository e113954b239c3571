#include "mapperd/discovery/dr_smp_sender.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace mapperd {
namespace {

// Verifications get a pipeline target of their own, under a port number that no node has, so that
// they do not wait behind the queries that are failing.
constexpr PortNum kVerificationPort{255};

}  // namespace

void DrSmpSender::Dispatch(SmpQuery query, bool is_resent) {
  const Guid node = query.to.node;
  SwitchState& state = switches_[node];
  if (!silent_.contains(node) && (!state.route || state.verification != 0)) {
    state.waiting.emplace_back(std::move(query), is_resent);
    return VerifyRoute(node);
  }
  state.was_queried = true;

  struct PendingQuery {
    SmpQuery query;
    // The switch's `route_version` at the first attempt and at the latest attempt.
    int first = 0;
    int latest = 0;
  };
  const auto pending = std::make_shared<PendingQuery>(PendingQuery{std::move(query)});
  const auto route = [this, pending, &state](int misses) -> std::optional<DirectedRoute> {
    const SmpQuery& current = pending->query;
    if (silent_.contains(current.to.node) || (current.needed && !current.needed()))
      return std::nullopt;
    DirectedRoute full_route = *state.route;
    pending->latest = state.route_version;
    if (misses == 0) pending->first = state.route_version;
    // The fault may be on the path to the switch. So verify another route while this one is
    // retried.
    if (misses == 1 && pending->first == pending->latest && state.verification == 0 &&
        !full_route.empty()) {
      finder_.Penalize(full_route, state.penalties);
      VerifyRoute(current.to.node);
    }
    if (current.to.port != PortNum{0}) full_route.push_back(current.to.port);
    return full_route;
  };
  const auto done = [this, pending, is_resent, &state](const MadReply* reply) {
    // If every attempt used a route that is being replaced, the silence proves nothing. The query
    // is then sent once more.
    const bool used_stale_route =
        pending->first != 0 && pending->first == pending->latest &&
        (state.verification != 0 || state.route_version != pending->latest);
    if (reply == nullptr && used_stale_route && !is_resent) {
      Dispatch(std::move(pending->query), true);
    } else {
      pending->query.done(reply);
    }
  };
  const SmpQuery& sent = pending->query;
  pipeline_.Submit({.target = sent.to,
                    .attribute = sent.attribute,
                    .modifier = sent.modifier,
                    .retry = sent.retry,
                    .urgent = sent.urgent || low_latency_,
                    .route = route,
                    .done = done});
}

void DrSmpSender::VerifyRoute(Guid node) {
  SwitchState& state = switches_[node];
  if (state.verification != 0) return;
  const int id = state.verification = ++verifications_;
  const auto route = [this, node, id, &state](int misses) -> std::optional<DirectedRoute> {
    if (state.verification != id) return std::nullopt;
    if (misses >= 2 && on_unresponsive_) on_unresponsive_(node, state.penalties);
    std::optional<DirectedRoute> next = finder_.Find(node, state.penalties);
    if (next) finder_.Penalize(*next, state.penalties);
    return next;
  };
  const auto done = [this, node, id, &state](const MadReply* reply) {
    if (state.verification != id) return;
    if (reply != nullptr) return NoteVerifiedRoute(node, reply->route);
    state.route.reset();
    silent_.insert(node);
    EndVerification(state);
  };
  pipeline_.Submit({.target = {node, kVerificationPort},
                    .attribute = Attribute::kNodeInfo,
                    .retry = RetryPolicy::kPersistent,
                    .copies = low_latency_ ? 2 : 1,
                    .urgent = state.route.has_value(),
                    .expected = node,
                    .route = route,
                    .done = done});
}

void DrSmpSender::NoteVerifiedRoute(Guid node, const DirectedRoute& route) {
  SwitchState& state = switches_[node];
  if (state.route && state.verification == 0) return;
  state.route = route;
  ++state.route_version;
  silent_.erase(node);
  EndVerification(state);
}

void DrSmpSender::EndVerification(SwitchState& state) {
  state.verification = 0;
  for (auto& [query, is_resent] : std::exchange(state.waiting, {})) {
    Dispatch(std::move(query), is_resent);
  }
}

void DrSmpSender::RecheckRoutes() {
  std::vector<Guid> nodes;
  for (const auto& [node, state] : switches_) {
    if (state.was_queried && state.route && !state.route->empty()) nodes.push_back(node);
  }
  std::ranges::sort(nodes);
  for (const Guid node : nodes) {
    const auto done = [this, node](const MadReply* reply) {
      if (reply != nullptr && !IsNodeInfoOf(reply->payload, node)) misrouted_.insert(node);
    };
    pipeline_.Submit({.target = {node, kVerificationPort},
                      .attribute = Attribute::kNodeInfo,
                      .retry = RetryPolicy::kOnceQuickly,
                      .route = [this, node](int) { return switches_[node].route; },
                      .done = done});
  }
}

}  // namespace mapperd
