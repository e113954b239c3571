#include "mapperd/discovery/prober.h"

#include <algorithm>
#include <utility>

#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/discovery/prober_state.h"

namespace mapperd {
namespace {

// A pass starts again if a cable moves during it, up to this many passes in all.
constexpr int kMaxPasses = 3;

std::vector<Guid> ToVector(std::span<const Guid> guids) { return {guids.begin(), guids.end()}; }

// The local port in `seen`. If `seen` lacks it, returns a zero PortId, from which no route leads.
PortId OriginIn(const Fabric& seen, Guid port) {
  const EndPort* end = seen.FindEndPort(port);
  return end != nullptr ? end->id : PortId{};
}

struct TableProgress {
  int missing = 1;  // The replies that have yet to come, starting with SwitchInfo.
  bool has_failed = false;
};

// Queues reads of the `chosen` blocks of one LFT, or of all blocks if none is chosen. One lost
// block spoils the table, so each block is tried hard, and the rest is given up when one fails.
void ReadBlocks(DrSmpSender& sender, Table& table, int top_lid,
                std::span<const std::uint16_t> chosen, TableProgress& progress) {
  table.by_lid.assign(top_lid + 1, kNoRoute);
  for (int block = 0; block * kLidsPerBlock <= top_lid; ++block) {
    if (!chosen.empty() && std::ranges::find(chosen, block) == chosen.end()) continue;
    ++progress.missing;
    sender.Get({.to = {table.node, PortNum{0}},
                .attribute = Attribute::kLinearForwardingTable,
                .modifier = static_cast<std::uint32_t>(block),
                .retry = RetryPolicy::kPersistent,
                .urgent = true,  // Finishing each table first keeps the queue short.
                .needed = [&progress] { return !progress.has_failed; },
                .done =
                    [&table, &progress, block](const MadReply* reply) {
                      progress.has_failed |= reply == nullptr;
                      if (reply == nullptr) return;
                      const auto rest = std::span(table.by_lid).subspan(block * kLidsPerBlock);
                      for (std::size_t i = 0; i < std::min(rest.size(), reply->payload.size());
                           ++i) {
                        rest[i] = PortNum{reply->payload[i]};
                      }
                      --progress.missing;
                    }});
  }
}

// The route to the node that has `port`. A route to an adapter ends with that port's own cable.
std::optional<DirectedRoute> RouteTo(const FabricEditor& editor, RouteFinder& finder, PortId port) {
  if (port == editor.origin()) return DirectedRoute{};
  if (editor.base().RowOf(port.node)) return finder.Find(port.node);
  const std::optional<PortId> near = editor.base().Find(port)->peer;
  if (!near) return std::nullopt;
  auto route = near == editor.origin() ? DirectedRoute{} : finder.Find(near->node);
  if (route) route->push_back(near->port);
  return route;
}

// The ports whose states Scan() reads for one switch: one end of each Active link, and both ends of
// a link that is still coming up.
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

Prober::State::State(std::unique_ptr<MadTransport> opened, const ProbeOptions& options,
                     Interrupted urgent)
    : transport(std::move(opened)),
      has_urgent_work(std::move(urgent)),
      pipeline(transport, options,
               {.m_key_for =
                    [this, fallback = options.m_key](const DirectedRoute& route) {
                      return m_keys->For(transport.port_guid(), route).value_or(fallback);
                    },
                .on_outcome =
                    [this](const DirectedRoute& route, bool is_answered) {
                      cache.route_history.Note(route, is_answered, transport.Now());
                    }}) {}

// The query puts no load on the fabric, so it may always use the slots that are kept for repairs.
absl::StatusOr<Payload> Prober::State::GetLocal(Attribute attribute) {
  std::optional<Payload> payload;
  const auto done = [&](const MadReply* reply) {
    if (reply != nullptr) payload = reply->payload;
  };
  pipeline.Submit({.attribute = attribute, .route = [] { return DirectedRoute{}; }, .done = done});
  RETURN_IF_ERROR(pipeline.Run({.priority = ProbePriority::kRepair}));
  if (payload) return *payload;
  return absl::UnavailableError(
      fmt::format("{} does not answer: set m_key or m_key_files if the subnet manager uses "
                  "M_Keys, and check the adapter with ibstat",
                  transport.name()));
}

absl::Status Prober::State::RunQueries() {
  absl::Status status = pipeline.Run({.stops_waiting = has_urgent_work});
  if (!absl::IsDeadlineExceeded(status)) return status;
  pipeline.Abandon();
  return absl::OkStatus();
}

void Prober::State::RunVerifiedQueries(DrSmpSender& sender, const Interrupted& interrupted) {
  if (!pipeline.Run({.interrupted = interrupted}).ok()) return;
  sender.RecheckRoutes();
  pipeline.Run({.interrupted = interrupted}).IgnoreError();
  for (const Guid node : sender.UpdateSilences(cache.silent_switches))
    cache.unfinished.insert(node);
}

absl::StatusOr<FabricEditor> Prober::State::RunPass(const Fabric& seen, const DiscoveryScope& scope,
                                                    const Interrupted& interrupted) {
  ASSIGN_OR_RETURN(const Payload reply, GetLocal(Attribute::kNodeInfo));
  const std::optional<NodeInfo> own = DecodeNodeInfo(reply);
  if (!own) {
    return absl::UnavailableError(
        fmt::format("{} has no GUID or no ports: check the adapter with ibstat", transport.name()));
  }
  const PassLimits limits{interrupted, has_urgent_work};
  for (int attempt = 1;; ++attempt) {
    DiscoveryPass pass(pipeline, cache, seen, scope, limits, *own, transport.name());
    absl::Status status = pass.Run();
    if (status.ok()) return std::move(pass.editor());
    if (!absl::IsAborted(status) || attempt == kMaxPasses) return status;
  }
}

absl::StatusOr<Fabric> Prober::State::UpdatedFabric(const Fabric& seen, const DiscoveryScope& scope,
                                                    const Interrupted& interrupted) {
  ASSIGN_OR_RETURN(FabricEditor editor, RunPass(seen, scope, interrupted));
  return std::move(editor).Finish();
}

absl::StatusOr<std::vector<Guid>> Prober::State::DifferingSwitches(const Fabric& seen,
                                                                   const DiscoveryScope& scope,
                                                                   const Interrupted& interrupted) {
  ASSIGN_OR_RETURN(const FabricEditor editor, RunPass(seen, scope, interrupted));
  std::vector<Guid> switches = scope.switches;
  std::erase_if(switches, [&](Guid node) { return !editor.DiffersAt(node); });
  return switches;
}

Prober::Prober(std::unique_ptr<MadTransport> transport, const ProbeOptions& options,
               Interrupted has_urgent_work)
    : state_(std::make_unique<State>(std::move(transport), options, std::move(has_urgent_work))) {}

Prober::~Prober() = default;

Guid Prober::origin() const { return state_->transport.port_guid(); }

std::uint64_t Prober::probes_sent() const { return state_->pipeline.sent(); }

std::uint64_t Prober::probes_timed_out() const { return state_->pipeline.timeouts(); }

// What was silent may have been so for want of these keys, and is tried again without a pause.
void Prober::SetMKeys(std::shared_ptr<const MKeys> keys) {
  state_->m_keys = std::move(keys);
  DiscoveryCache& cache = state_->cache;
  for (auto& [port, peer] : cache.silent_peers) peer.silence.since = peer.silence.missed_at;
  for (auto& [node, silence] : cache.silent_switches) silence.since = silence.missed_at;
}

const SilentSwitches& Prober::SilentSwitchesIn(const Fabric& seen) {
  SilentSwitches& silent = state_->cache.silent_switches;
  std::erase_if(silent, [&](const auto& entry) { return !seen.RowOf(entry.first); });
  return silent;
}

std::vector<Duplicate> Prober::duplicates() const {
  std::vector<Duplicate> duplicates;
  duplicates.reserve(state_->cache.duplicates.size());
  for (const auto& [behind, node] : state_->cache.duplicates) duplicates.push_back({node, behind});
  return duplicates;
}

absl::StatusOr<Fabric> Prober::Discover(const Fabric& known, const Interrupted& interrupted) {
  state_->cache.silent_peers.clear();
  return state_->UpdatedFabric(
      known, {.everything = true, .priority = ProbePriority::kRepair, .starts_afresh = true},
      interrupted);
}

absl::StatusOr<Fabric> Prober::RefreshAll(const Fabric& seen) {
  return state_->UpdatedFabric(seen, {.everything = true, .priority = ProbePriority::kRepair});
}

bool Prober::has_unfinished_work() const {
  return state_->cache.may_be_split || !state_->cache.unfinished.empty();
}

absl::StatusOr<Fabric> Prober::Resume(const Fabric& seen) {
  if (state_->cache.may_be_split) return RefreshAll(seen);
  const std::set<Guid> switches = std::exchange(state_->cache.unfinished, {});
  return state_->UpdatedFabric(seen, {.switches = {switches.begin(), switches.end()},
                                      .deep = {switches.begin(), switches.end()}});
}

absl::StatusOr<Fabric> Prober::Refresh(const Fabric& seen, std::span<const Guid> switches) {
  DiscoveryScope scope{
      .switches = ToVector(switches), .low_latency = true, .priority = ProbePriority::kRepair};
  for (const Guid node : switches) {
    if (state_->failed_audit.contains(node)) scope.deep.insert(node);
  }
  ASSIGN_OR_RETURN(Fabric fabric, state_->UpdatedFabric(seen, scope));
  for (const Guid node : switches) state_->failed_audit.erase(node);
  return fabric;
}

absl::StatusOr<Fabric> Prober::RefreshEndPorts(const Fabric& seen, std::span<const Guid> ports) {
  return state_->UpdatedFabric(seen, {.end_ports = ToVector(ports)});
}

absl::StatusOr<std::vector<SubnetManager>> Prober::ReadManagers(const Fabric& seen) {
  ASSIGN_OR_RETURN(const Payload own, state_->GetLocal(Attribute::kPortInfo));
  const Lid master = DecodePortInfo(own, {}).master_lid;
  DiscoveryScope scope{.end_ports = {origin()}};
  for (const EndPort& end : seen.end_ports()) {
    if ((master != Lid{} && end.lid == master) ||
        std::ranges::count(seen.managers(), end.guid, &SubnetManager::port) > 0) {
      scope.end_ports.push_back(end.guid);
    }
  }
  ASSIGN_OR_RETURN(const FabricEditor editor, state_->RunPass(seen, scope));
  return editor.PresentManagers();
}

absl::StatusOr<std::vector<Guid>> Prober::Poll(const Fabric& seen, std::span<const Guid> switches) {
  const FabricEditor editor(seen, OriginIn(seen, origin()));
  RouteFinder finder(editor, state_->cache.depths, state_->cache.route_history);
  DiscoveryScope suspects{.low_latency = true};
  for (const Guid node : switches) {
    if (!seen.RowOf(node) || state_->cache.silent_switches.contains(node)) continue;
    const auto done = [&suspects, node](const MadReply* reply) {
      if (!reply || DecodeSwitchInfo(reply->payload).port_state_change)
        suspects.switches.push_back(node);
    };
    // The reply only selects suspects for a full pass. So the route is not verified, and a miss is
    // not retried.
    state_->pipeline.Submit({.target = {node, PortNum{0}},
                             .attribute = Attribute::kSwitchInfo,
                             .retry = RetryPolicy::kOnceQuickly,
                             .route = [&finder, node] { return finder.Find(node); },
                             .done = done});
  }
  RETURN_IF_ERROR(state_->RunQueries());
  if (suspects.switches.empty()) return suspects.switches;
  std::ranges::sort(suspects.switches);
  return state_->DifferingSwitches(seen, suspects);
}

absl::StatusOr<std::vector<Guid>> Prober::Scan(const Fabric& seen, std::span<const Guid> switches) {
  const FabricEditor editor(seen, OriginIn(seen, origin()));
  RouteFinder finder(editor, state_->cache.depths, state_->cache.route_history);
  std::set<Guid> suspects;
  std::set<Guid> silent;
  for (const Guid node : switches) {
    if (!seen.RowOf(node) || state_->cache.silent_switches.contains(node)) continue;
    for (const PortId port : PortsToScan(seen, *seen.Find(node))) {
      // A port whose peer is silent or a duplicate is up, but `seen` has it as Down. Compared with
      // `seen`, it would differ in every scan.
      const auto cached = state_->cache.silent_peers.find(port);
      if (state_->cache.duplicates.contains(port)) continue;
      const PortState state = cached != state_->cache.silent_peers.end() ? cached->second.state
                                                                         : seen.Find(port)->state;
      // As in Poll(), the reply only selects suspects.
      const auto done = [&, node, state](const MadReply* reply) {
        if (reply == nullptr) silent.insert(node);
        if (reply && DecodePortInfo(reply->payload, {}).state != state) suspects.insert(node);
      };
      state_->pipeline.Submit({.target = {port.node, PortNum{0}},
                               .attribute = Attribute::kPortInfo,
                               .modifier = Raw(port.port),
                               .retry = RetryPolicy::kOnce,
                               .needed = [&, node] { return !silent.contains(node); },
                               .route = [&, port] { return RouteTo(editor, finder, port); },
                               .done = done});
    }
  }
  RETURN_IF_ERROR(state_->RunQueries());
  // Also suspect the switches on the route to each silent switch. A fault on that route would
  // otherwise make every switch beyond it time out in turn.
  PortPenalties crossed;
  for (const Guid node : silent)
    finder.Penalize(finder.Find(node).value_or(DirectedRoute{}), crossed);
  for (const auto& [port, uses] : crossed) suspects.insert(port.node);
  suspects.merge(silent);
  if (suspects.empty()) return std::vector<Guid>();
  return Audit(seen, std::vector(suspects.begin(), suspects.end()));
}

absl::StatusOr<std::vector<Guid>> Prober::Audit(const Fabric& seen, std::span<const Guid> switches,
                                                const Interrupted& interrupted) {
  absl::StatusOr<std::vector<Guid>> differing = state_->DifferingSwitches(
      seen, {.switches = ToVector(switches), .deep = {switches.begin(), switches.end()}},
      interrupted);
  if (differing.ok()) state_->failed_audit.insert(differing->begin(), differing->end());
  return differing;
}

std::vector<Table> Prober::ReadTables(const Fabric& seen, std::span<const Guid> switches,
                                      const TableOptions& options) {
  const FabricEditor editor(seen, OriginIn(seen, origin()));
  RouteFinder finder(editor, state_->cache.depths, state_->cache.route_history);
  DrSmpSender sender(state_->pipeline, finder, state_->cache.silent_switches, false);
  std::vector<Table> tables(switches.size());
  std::vector<TableProgress> progress(switches.size());
  for (std::size_t i = 0; i < switches.size(); ++i) {
    tables[i].node = switches[i];
    if (!seen.RowOf(switches[i])) continue;
    sender.Get({.to = {switches[i], PortNum{0}},
                .attribute = Attribute::kSwitchInfo,
                .retry = RetryPolicy::kPersistent,
                .done = [&, i](const MadReply* reply) {
                  if (reply == nullptr) return;
                  --progress[i].missing;
                  ReadBlocks(sender, tables[i], DecodeSwitchInfo(reply->payload).top_lid,
                             options.blocks, progress[i]);
                }});
  }
  state_->RunVerifiedQueries(sender, options.interrupted);
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (sender.misrouted().contains(switches[i])) tables[i].by_lid.clear();
    tables[i].complete = progress[i].missing == 0 && !tables[i].by_lid.empty();
  }
  return tables;
}

Replies Prober::GetAttributes(const Fabric& seen, std::span<const AttributeQuery> queries,
                              const Interrupted& interrupted) {
  const FabricEditor editor(seen, OriginIn(seen, origin()));
  RouteFinder finder(editor, state_->cache.depths, state_->cache.route_history);
  DrSmpSender sender(state_->pipeline, finder, state_->cache.silent_switches, false);
  Replies replies(queries.size());
  for (std::size_t i = 0; i < queries.size(); ++i) {
    if (!seen.RowOf(queries[i].node)) continue;
    sender.Get({.to = {queries[i].node, PortNum{0}},
                .attribute = queries[i].attribute,
                .modifier = queries[i].modifier,
                .done = [&replies, i](const MadReply* reply) {
                  if (reply != nullptr) replies[i] = reply->payload;
                }});
  }
  state_->RunVerifiedQueries(sender, interrupted);
  for (std::size_t i = 0; i < queries.size(); ++i) {
    if (sender.misrouted().contains(queries[i].node)) replies[i].reset();
  }
  return replies;
}

absl::StatusOr<std::optional<std::uint32_t>> Prober::ReadActivity(const Fabric& seen) {
  const SubnetManager* master = seen.FindMaster();
  const EndPort* end = master != nullptr ? seen.FindEndPort(master->port) : nullptr;
  std::optional<std::uint32_t> count;
  if (end == nullptr) return count;
  const FabricEditor editor(seen, OriginIn(seen, origin()));
  RouteFinder finder(editor, state_->cache.depths, state_->cache.route_history);
  const auto done = [&](const MadReply* reply) {
    if (reply != nullptr) count = DecodeActivity(reply->payload, end->guid);
  };
  state_->pipeline.Submit({.target = ManagerTarget(end->guid),
                           .attribute = Attribute::kSmInfo,
                           .retry = RetryPolicy::kOnce,
                           .route = [&] { return RouteTo(editor, finder, end->id); },
                           .done = done});
  RETURN_IF_ERROR(state_->RunQueries());
  return count;
}

}  // namespace mapperd
