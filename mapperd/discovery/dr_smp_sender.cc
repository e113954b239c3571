#include "mapperd/discovery/dr_smp_sender.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace mapperd {

void DrSmpSender::Get(SmpQuery query) {
  ++open_queries_[query.to];
  Dispatch(std::move(query), false);
}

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
  const auto needed = [this, pending] {
    const SmpQuery& current = pending->query;
    return !silent_.contains(current.to.node) && (!current.needed || current.needed());
  };
  const auto route = [pending, &state] {
    DirectedRoute full_route = *state.route;
    pending->latest = state.route_version;
    if (pending->first == 0) pending->first = state.route_version;
    if (pending->query.to.port != PortNum{0}) full_route.push_back(pending->query.to.port);
    return full_route;
  };
  // The fault may be on the path to the switch. So verify another route while this one is retried.
  const auto missed = [this, pending, &state](int misses) {
    if (misses == 1 && pending->query.retry >= RetryPolicy::kNormal && state.route &&
        !state.route->empty() && pending->first == state.route_version && state.verification == 0) {
      finder_.Penalize(*state.route, state.penalties);
      VerifyRoute(pending->query.to.node);
    }
  };
  const auto done = [this, pending, is_resent, &state](const MadReply* reply) {
    // If every attempt used a route that is being replaced, the silence proves nothing. The query
    // is then sent once more.
    const bool used_stale_route =
        pending->first != 0 && pending->first == pending->latest &&
        (state.verification != 0 || state.route_version != pending->latest);
    if (reply == nullptr && used_stale_route && !is_resent) {
      return Dispatch(std::move(pending->query), true);
    }
    if (--open_queries_[pending->query.to] == 0) open_queries_.erase(pending->query.to);
    pending->query.done(reply);
  };
  const SmpQuery& sent = pending->query;
  pipeline_.Submit({.target = sent.target.value_or(finder_.TargetAt(sent.to)),
                    .attribute = sent.attribute,
                    .modifier = sent.modifier,
                    .retry = sent.retry,
                    .urgency = sent.urgent || low_latency_ ? Urgency::kHigh : Urgency::kNormal,
                    .needed = needed,
                    .route = route,
                    .missed = missed,
                    .done = done});
}

void DrSmpSender::VerifyRoute(Guid node) {
  SwitchState& state = switches_[node];
  if (state.verification != 0) return;
  const int id = state.verification = ++verifications_;
  const auto known = state.route ? known_silent_.end() : known_silent_.find(node);
  const bool is_known_silent = known != known_silent_.end();
  const bool is_due =
      !is_known_silent || low_latency_ || pipeline_.Now() >= known->second.next_try();
  // Once a switch's cables are all known to be down, there is no need to wait for its answer.
  const auto needed = [this, node, id, is_due, &state] {
    return is_due && state.verification == id && (!state.was_tried || finder_.Find(node));
  };
  const auto route = [this, node, &state] {
    std::optional<DirectedRoute> next = finder_.Find(node, state.penalties);
    if (next) finder_.Penalize(*next, state.penalties);
    state.was_tried = true;
    return next;
  };
  const auto missed = [this, node, id, &state](int misses) {
    if (misses >= 2 && state.verification == id && on_unresponsive_) {
      on_unresponsive_(node, state.penalties);
    }
  };
  const auto done = [this, node, id, is_known_silent, &state](const MadReply* reply) {
    if (state.verification != id) return;
    if (reply != nullptr) return NoteVerifiedRoute(node, reply->route);
    state.route.reset();
    silent_.insert(node);
    if (on_unresponsive_ && (low_latency_ || !is_known_silent) && finder_.Find(node)) {
      on_unresponsive_(node, state.penalties);
    }
    EndVerification(state);
  };
  // A late answer to an earlier attempt ends IsFailing(), and earns the switch the usual patience.
  const bool is_quick = is_known_silent && pipeline_.IsFailing(node);
  pipeline_.Submit({.target = {node, PortNum{0}},
                    .attribute = Attribute::kNodeInfo,
                    .retry = is_quick ? RetryPolicy::kOnceQuickly : RetryPolicy::kPersistent,
                    .copies = low_latency_ ? 2 : 1,
                    .urgency = Urgency::kRouteCheck,
                    .expected = node,
                    .needed = needed,
                    .route = route,
                    .missed = missed,
                    .done = done});
}

void DrSmpSender::NoteVerifiedRoute(Guid node, const DirectedRoute& route) {
  SwitchState& state = switches_[node];
  if (state.route && state.verification == 0) return;
  state.route = route;
  ++state.route_version;
  routes_verified_ += !route.empty();
  silent_.erase(node);
  EndVerification(state);
}

bool DrSmpSender::HasAnswered(Guid node) const {
  const auto found = switches_.find(node);
  return found != switches_.end() && found->second.route.has_value();
}

std::size_t DrSmpSender::OpenVerifications() const {
  return std::ranges::count_if(switches_,
                               [](const auto& entry) { return entry.second.verification != 0; });
}

std::vector<PortId> DrSmpSender::OpenQueries() const {
  std::vector<PortId> open;
  open.reserve(open_queries_.size());
  for (const auto& [to, count] : open_queries_) open.push_back(to);
  std::ranges::sort(open);
  return open;
}

std::vector<Guid> DrSmpSender::UpdateSilences(SilentSwitches& silences) const {
  std::vector<Guid> recovered;
  for (const auto& [node, silence] : silences) {
    if (HasAnswered(node)) recovered.push_back(node);
  }
  for (const Guid node : recovered) silences.erase(node);
  const Clock::time_point now = pipeline_.Now();
  for (const Guid node : silent_) {
    const auto known = silences.find(node);
    if (known != silences.end()) {
      if (now >= known->second.next_try()) known->second.missed_at = now;
    } else if (finder_.Find(node)) {
      silences[node] = {now, now};
    }
  }
  return recovered;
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
    pipeline_.Submit({.target = {node, PortNum{0}},
                      .attribute = Attribute::kNodeInfo,
                      .retry = RetryPolicy::kOnceQuickly,
                      .route = [this, node] { return switches_[node].route; },
                      .done = done});
  }
}

}  // namespace mapperd
