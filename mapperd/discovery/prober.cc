#include "mapperd/discovery/prober.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "fmt/core.h"
#include "mapperd/discovery/discovery_pass.h"

namespace mapperd {
namespace {

// A survey starts over when a cable is moved under it.
constexpr int kMaxSurveys = 3;

std::vector<Guid> ToVector(std::span<const Guid> guids) { return {guids.begin(), guids.end()}; }

// Our own port in `seen`. If it is not there, the zero port has no route to anything.
PortId OriginIn(const Fabric& seen, Guid port) {
  const EndPort* end = seen.FindEndPort(port);
  return end != nullptr ? end->id : PortId{};
}

void ReadBlocks(Courier& courier, Table& table, int top_lid, std::span<const std::uint16_t> chosen,
                int& missing) {
  table.by_lid.assign(top_lid + 1, kNoRoute);
  for (int block = 0; block * kLidsPerBlock <= top_lid; ++block) {
    if (!chosen.empty() && std::ranges::find(chosen, block) == chosen.end()) continue;
    ++missing;
    courier.Ask({.to = {table.node, PortNum{0}},
                 .attribute = Attribute::kLinearForwardingTable,
                 .modifier = static_cast<std::uint32_t>(block),
                 .urgent = true,  // Finishing one table before the next keeps the queue short.
                 .done = [&table, &missing, block](const Answer* answer) {
                   if (answer == nullptr) return;
                   const auto rest = std::span(table.by_lid).subspan(block * kLidsPerBlock);
                   for (std::size_t i = 0; i < std::min(rest.size(), answer->payload.size()); ++i) {
                     rest[i] = PortNum{answer->payload[i]};
                   }
                   --missing;
                 }});
  }
}

// The route to a port's own node: for an adapter, by that port's cable.
std::optional<DirectedRoute> RouteTo(const Fabric& seen, RouteFinder& finder, PortId origin,
                                     PortId port) {
  if (port == origin) return DirectedRoute{};
  if (seen.RowOf(port.node)) return finder.Find(port.node);
  const std::optional<PortId> near = seen.Find(port)->peer;
  if (!near) return std::nullopt;
  std::optional<DirectedRoute> route = near == origin ? DirectedRoute{} : finder.Find(near->node);
  if (route) route->push_back(near->port);
  return route;
}

// The ports whose states tell those of the switch's links: one end of each that is Active, and both
// of one that is on its way.
std::vector<PortId> PortsToScan(const Fabric& seen, const Node& node) {
  std::vector<PortId> ports;
  for (std::size_t number = 1; number < node.ports.size(); ++number) {
    const PortId near{node.guid, static_cast<PortNum>(number)};
    const Port& port = node.ports[number];
    const bool has_adapter = port.peer && !seen.RowOf(port.peer->node);
    if (has_adapter || port.state != PortState::kActive || near < port.peer) ports.push_back(near);
    if (has_adapter && seen.Find(*port.peer)->state != PortState::kActive) {
      ports.push_back(*port.peer);
    }
  }
  return ports;
}

}  // namespace

struct Prober::State {
  State(std::unique_ptr<Transport> opened, const ProbeOptions& options)
      : transport(std::move(opened)),
        pipeline(*transport, options, std::bind_front(&State::Hear, this)) {}

  // Any port can send us a Report, and only the administrator's count.
  void Hear(const Transport::Arrival& arrival) {
    if (!IsReport(arrival.datagram) || !administrator || arrival.from.lid != administrator->lid) {
      return;
    }
    // The kernel refuses the answer to a repeated Report while the first is still queued.
    transport->Send(EncodeReportResponse(arrival.datagram), arrival.from).IgnoreError();
    if (const std::optional<Notice> notice = DecodeReport(arrival.datagram))
      notices.insert(*notice);
  }

  absl::Status SetSubscriptions(bool subscribe) {
    std::size_t granted = 0;
    bool was_refused = false;
    for (const Notice::Kind kind : Notice::kKinds) {
      pipeline.Submit({.effort = Effort::kOnce,
                       .done = [&](const Answer* answer) { granted += answer != nullptr; },
                       .letter = std::make_shared<Letter>(
                           Letter{EncodeSubscription(kind, subscribe), *administrator}),
                       .refused = [&] { was_refused = true; }});
    }
    if (absl::Status status = pipeline.Run({}); !status.ok()) return status;
    if (granted == Notice::kKinds.size()) return absl::OkStatus();
    return was_refused ? absl::PermissionDeniedError("the subnet administrator refuses them")
                       : absl::UnavailableError("the subnet administrator does not answer");
  }

  absl::StatusOr<Payload> AskOurselves(Attribute attribute) {
    std::optional<Payload> payload;
    pipeline.Submit({.attribute = attribute,
                     .route = [](int) { return DirectedRoute{}; },
                     .done =
                         [&](const Answer* answer) {
                           if (answer != nullptr) payload = answer->payload;
                         }});
    if (absl::Status status = pipeline.Run({}); !status.ok()) return status;
    if (payload) return *payload;
    return absl::UnavailableError(
        fmt::format("{} does not answer: set m_key if the subnet manager uses one, and check the "
                    "adapter with ibstat",
                    transport->name()));
  }

  // Asked each time, since the subnet manager may change it at any sweep.
  absl::StatusOr<Membership> ReadMembership() {
    const absl::StatusOr<Payload> keys = AskOurselves(Attribute::kPartitionTable);
    if (!keys.ok()) return keys.status();
    return DecodeMembership(*keys);
  }

  // Returns what `conclude` makes of the finished draft and our own node's GUID.
  template <typename T>
  absl::StatusOr<T> RunSurvey(const Fabric& seen, const Scope& scope,
                              const Interrupted& interrupted,
                              absl::FunctionRef<T(Draft&, Guid)> conclude) {
    const absl::StatusOr<Payload> answer = AskOurselves(Attribute::kNodeInfo);
    if (!answer.ok()) return answer.status();
    const std::optional<NodeInfo> own = DecodeNodeInfo(*answer);
    if (!own) {
      return absl::UnavailableError(fmt::format(
          "{} has no GUID or no ports: check the adapter with ibstat", transport->name()));
    }
    for (int round = 1;; ++round) {
      Survey survey(pipeline, lore, seen, scope, *own, transport->name());
      absl::Status status = survey.Run(interrupted);
      if (status.ok()) return conclude(survey.draft(), own->guid);
      if (!absl::IsAborted(status) || round == kMaxSurveys) return status;
    }
  }

  absl::StatusOr<Fabric> Corrected(const Fabric& seen, const Scope& scope,
                                   const Interrupted& interrupted = {}) {
    return RunSurvey<Fabric>(seen, scope, interrupted,
                             [](Draft& draft, Guid own) { return std::move(draft).Finish(own); });
  }

  absl::StatusOr<std::vector<Guid>> Differing(const Fabric& seen, const Scope& scope,
                                              const Interrupted& interrupted = {}) {
    return RunSurvey<std::vector<Guid>>(seen, scope, interrupted, [&](Draft& draft, Guid) {
      std::vector<Guid> switches = scope.switches;
      std::erase_if(switches, [&](Guid node) { return !draft.DiffersAt(node); });
      return switches;
    });
  }

  std::unique_ptr<Transport> transport;
  Pipeline pipeline;
  Lore lore;
  absl::flat_hash_set<Guid> failed_audit;   // And not refreshed since.
  std::optional<MadAddress> administrator;  // The last that was asked for notices.
  std::set<Notice> notices;
};

Prober::Prober(std::unique_ptr<Transport> transport, const ProbeOptions& options)
    : state_(std::make_unique<State>(std::move(transport), options)) {}

Prober::~Prober() = default;

Guid Prober::origin() const { return state_->transport->port_guid(); }

std::uint64_t Prober::probes_sent() const { return state_->pipeline.sent(); }

std::vector<Duplicate> Prober::duplicates() const {
  std::vector<Duplicate> duplicates;
  duplicates.reserve(state_->lore.duplicates.size());
  for (const auto& [behind, node] : state_->lore.duplicates) duplicates.push_back({node, behind});
  return duplicates;
}

absl::StatusOr<Fabric> Prober::Discover(const Fabric& known, const Interrupted& interrupted) {
  state_->lore = {};
  return state_->Corrected(known, {.everything = true}, interrupted);
}

absl::StatusOr<Fabric> Prober::Refresh(const Fabric& seen, std::span<const Guid> switches) {
  Scope scope{.switches = ToVector(switches), .hurry = true};
  for (const Guid node : switches) {
    if (state_->failed_audit.contains(node)) scope.deep.insert(node);
  }
  absl::StatusOr<Fabric> fabric = state_->Corrected(seen, scope);
  if (!fabric.ok()) return fabric;
  for (const Guid node : switches) state_->failed_audit.erase(node);
  return fabric;
}

absl::StatusOr<Fabric> Prober::RefreshEndPorts(const Fabric& seen, std::span<const Guid> ports) {
  return state_->Corrected(seen, {.end_ports = ToVector(ports)});
}

absl::StatusOr<std::vector<SubnetManager>> Prober::ReadManagers(const Fabric& seen) {
  const absl::StatusOr<Payload> own = state_->AskOurselves(Attribute::kPortInfo);
  if (!own.ok()) return own.status();
  const Lid master = DecodePortInfo(*own, {}).master_lid;
  Scope scope{.end_ports = {origin()}};
  for (const EndPort& end : seen.end_ports()) {
    if ((master != Lid{} && end.lid == master) ||
        std::ranges::count(seen.managers(), end.guid, &SubnetManager::port) > 0) {
      scope.end_ports.push_back(end.guid);
    }
  }
  return state_->RunSurvey<std::vector<SubnetManager>>(
      seen, scope, {}, [](Draft& draft, Guid) { return draft.PresentManagers(); });
}

absl::StatusOr<std::vector<Guid>> Prober::Poll(const Fabric& seen, std::span<const Guid> switches) {
  const Draft draft(seen);
  RouteFinder finder(draft, OriginIn(seen, origin()), state_->lore.depths);
  Scope suspects{.hurry = true};
  for (const Guid node : switches) {
    if (!seen.RowOf(node)) continue;
    // Nothing is concluded from this answer, so the route is not checked and a miss not repeated.
    state_->pipeline.Submit({.lane = {node, PortNum{0}},
                             .attribute = Attribute::kSwitchInfo,
                             .effort = Effort::kGlance,
                             .route = [&finder, node](int) { return finder.Find(node); },
                             .done =
                                 [&suspects, node](const Answer* answer) {
                                   if (answer == nullptr ||
                                       DecodeSwitchInfo(answer->payload).port_state_change) {
                                     suspects.switches.push_back(node);
                                   }
                                 }});
  }
  if (absl::Status status = state_->pipeline.Run({}); !status.ok()) return status;
  if (suspects.switches.empty()) return suspects.switches;
  std::ranges::sort(suspects.switches);
  return state_->Differing(seen, suspects);
}

absl::StatusOr<std::vector<Guid>> Prober::Scan(const Fabric& seen, std::span<const Guid> switches) {
  const Draft draft(seen);
  const PortId start = OriginIn(seen, origin());
  RouteFinder finder(draft, start, state_->lore.depths);
  std::set<Guid> suspects;
  std::set<Guid> silent;
  for (const Guid node : switches) {
    if (!seen.RowOf(node)) continue;
    for (const PortId port : PortsToScan(seen, *seen.Find(node))) {
      // A port that is up with nothing known behind it is Down in `seen`, and would always differ.
      const auto mute = state_->lore.mute.find(port);
      if (state_->lore.duplicates.contains(port)) continue;
      const PortState state =
          mute != state_->lore.mute.end() ? mute->second : seen.Find(port)->state;
      // As in Poll, nothing is concluded from the answer.
      state_->pipeline.Submit(
          {.lane = {port.node, PortNum{0}},
           .attribute = Attribute::kPortInfo,
           .modifier = Raw(port.port),
           .effort = Effort::kOnce,
           .route = [&, port](int) { return RouteTo(seen, finder, start, port); },
           .done =
               [&, node, state](const Answer* answer) {
                 if (answer == nullptr) {
                   silent.insert(node);
                 } else if (DecodePortInfo(answer->payload, {}).state != state) {
                   suspects.insert(node);
                 }
               }});
    }
  }
  if (absl::Status status = state_->pipeline.Run({}); !status.ok()) return status;
  // The fault may lie on the way, and would then silence every switch beyond it in turn.
  Wear crossed;
  for (const Guid node : silent)
    finder.AddWear(finder.Find(node).value_or(DirectedRoute{}), crossed);
  for (const auto& [port, uses] : crossed) suspects.insert(port.node);
  suspects.merge(silent);
  if (suspects.empty()) return std::vector<Guid>();
  return Audit(seen, std::vector(suspects.begin(), suspects.end()));
}

absl::StatusOr<std::vector<Guid>> Prober::Audit(const Fabric& seen, std::span<const Guid> switches,
                                                const Interrupted& interrupted) {
  absl::StatusOr<std::vector<Guid>> differing = state_->Differing(
      seen, {.switches = ToVector(switches), .deep = {switches.begin(), switches.end()}},
      interrupted);
  if (differing.ok()) state_->failed_audit.insert(differing->begin(), differing->end());
  return differing;
}

std::vector<Table> Prober::ReadTables(const Fabric& seen, std::span<const Guid> switches,
                                      const TableOptions& options) {
  const Draft draft(seen);
  RouteFinder finder(draft, OriginIn(seen, origin()), state_->lore.depths);
  Courier courier(state_->pipeline, finder, false);
  std::vector<Table> tables(switches.size());
  std::vector<int> missing(switches.size(), 1);  // Answers, starting with SwitchInfo.
  for (std::size_t i = 0; i < switches.size(); ++i) {
    tables[i].node = switches[i];
    if (!seen.RowOf(switches[i])) continue;
    courier.Ask({.to = {switches[i], PortNum{0}},
                 .attribute = Attribute::kSwitchInfo,
                 .done = [&, i](const Answer* answer) {
                   if (answer == nullptr) return;
                   --missing[i];
                   ReadBlocks(courier, tables[i], DecodeSwitchInfo(answer->payload).top_lid,
                              options.blocks, missing[i]);
                 }});
  }
  absl::flat_hash_set<Guid> misled;
  if (state_->pipeline.Run(options.interrupted).ok()) {
    courier.CheckRoutes([&](Guid node) { misled.insert(node); });
    state_->pipeline.Run(options.interrupted).IgnoreError();
  }
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (misled.contains(switches[i])) tables[i].by_lid.clear();
    tables[i].complete = missing[i] == 0 && !tables[i].by_lid.empty();
  }
  return tables;
}

absl::StatusOr<std::optional<std::uint32_t>> Prober::ReadActivity(const Fabric& seen) {
  const auto master =
      std::ranges::find(seen.managers(), SubnetManager::State::kMaster, &SubnetManager::state);
  const EndPort* end = master == seen.managers().end() ? nullptr : seen.FindEndPort(master->port);
  std::optional<std::uint32_t> count;
  if (end == nullptr) return count;
  const Draft draft(seen);
  const PortId start = OriginIn(seen, origin());
  RouteFinder finder(draft, start, state_->lore.depths);
  state_->pipeline.Submit({.attribute = Attribute::kSmInfo,
                           .effort = Effort::kOnce,
                           .route = [&](int) { return RouteTo(seen, finder, start, end->id); },
                           .done =
                               [&](const Answer* answer) {
                                 if (answer != nullptr) {
                                   count = DecodeActivity(answer->payload, end->guid);
                                 }
                               }});
  if (absl::Status status = state_->pipeline.Run({}); !status.ok()) return status;
  return count;
}

absl::Status Prober::ReadCounters(
    std::span<const CounterQuery> queries,
    const std::function<void(const CounterQuery&, const PortCounters*)>& take,
    const Interrupted& interrupted) {
  const absl::StatusOr<Membership> own = state_->ReadMembership();
  if (!own.ok()) return own.status();
  // Each request from a limited member to another is a violation, which its target traps.
  if (!own->is_full) {
    return absl::PermissionDeniedError(fmt::format(
        "no error counters are read, as {} is not a full member of the default partition: make "
        "it one in the subnet manager's partitions.conf",
        state_->transport->name()));
  }
  for (const CounterQuery& query : queries) {
    const MadAddress to{.lid = query.lid, .key_index = own->key_index};
    const auto done = [&take, &query](const Answer* answer) {
      const std::optional<PortCounters> counters =
          answer != nullptr ? DecodeCounters(answer->payload, query.port.port) : std::nullopt;
      take(query, counters ? &*counters : nullptr);
    };
    state_->pipeline.Submit(
        {.lane = {query.port.node, PortNum{0}},
         .effort = Effort::kOnce,
         .done = done,
         .letter = std::make_shared<Letter>(Letter{EncodeCountersGet(query.port.port), to})});
  }
  return state_->pipeline.Run(interrupted);
}

absl::Status Prober::Subscribe() {
  const absl::StatusOr<Payload> answer = state_->AskOurselves(Attribute::kPortInfo);
  if (!answer.ok()) return answer.status();
  const PortInfo own = DecodePortInfo(*answer, {});
  if (own.state != PortState::kActive || own.master_lid == Lid{}) {
    return absl::UnavailableError("no subnet manager has made the local port Active");
  }
  const absl::StatusOr<Membership> membership = state_->ReadMembership();
  if (!membership.ok()) return membership.status();
  // The manager's own port is a full member, so either kind of key will do.
  state_->administrator = {.lid = own.master_lid,
                           .service_level = own.master_service_level,
                           .key_index = membership->key_index};
  return state_->SetSubscriptions(true);
}

void Prober::Unsubscribe() {
  if (state_->administrator) state_->SetSubscriptions(false).IgnoreError();
  state_->administrator.reset();
}

absl::StatusOr<std::set<Notice>> Prober::TakeNotices() {
  if (absl::Status status = state_->pipeline.Drain(); !status.ok()) return status;
  return std::exchange(state_->notices, {});
}

}  // namespace mapperd
