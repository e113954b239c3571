#include "mapperd/discovery/prober.h"

#include <algorithm>
#include <utility>

#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "mapperd/discovery/discovery_pass.h"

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

// Queues reads of the `chosen` blocks of one LFT, or of all blocks if none is chosen. `missing`
// counts the replies that have yet to come.
void ReadBlocks(DrSmpSender& sender, Table& table, int top_lid,
                std::span<const std::uint16_t> chosen, int& missing) {
  table.by_lid.assign(top_lid + 1, kNoRoute);
  for (int block = 0; block * kLidsPerBlock <= top_lid; ++block) {
    if (!chosen.empty() && std::ranges::find(chosen, block) == chosen.end()) continue;
    ++missing;
    sender.Get({.to = {table.node, PortNum{0}},
                .attribute = Attribute::kLinearForwardingTable,
                .modifier = static_cast<std::uint32_t>(block),
                .urgent = true,  // Finishing each table first keeps the queue short.
                .done = [&table, &missing, block](const MadReply* reply) {
                  if (reply == nullptr) return;
                  const auto rest = std::span(table.by_lid).subspan(block * kLidsPerBlock);
                  for (std::size_t i = 0; i < std::min(rest.size(), reply->payload.size()); ++i) {
                    rest[i] = PortNum{reply->payload[i]};
                  }
                  --missing;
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

struct Prober::State {
  State(std::unique_ptr<MadTransport> opened, const ProbeOptions& options)
      : transport(std::move(opened)),
        pipeline(*transport, options, std::bind_front(&State::OnUnsolicited, this)) {}

  // Any port can send us a Report. Only those from the SA count.
  void OnUnsolicited(const MadTransport::ReceivedMad& received) {
    if (!IsReport(received.datagram) || !sa_address || received.from.lid != sa_address->lid) {
      return;
    }
    // An error is harmless: the kernel refuses the response to a repeated Report while the first
    // response is still queued.
    transport->Send(EncodeReportResponse(received.datagram), received.from).IgnoreError();
    if (const std::optional<Notice> notice = DecodeReport(received.datagram))
      notices.insert(*notice);
  }

  absl::Status SetSubscriptions(bool subscribe) {
    std::size_t granted = 0;
    bool was_refused = false;
    for (const Notice::Kind kind : Notice::kKinds) {
      pipeline.Submit({.retry = RetryPolicy::kOnce,
                       .done = [&](const MadReply* reply) { granted += reply != nullptr; },
                       .lid_routed = std::make_shared<LidRoutedMad>(
                           LidRoutedMad{EncodeSubscription(kind, subscribe), *sa_address}),
                       .refused = [&] { was_refused = true; }});
    }
    RETURN_IF_ERROR(pipeline.Run({}));
    if (granted == Notice::kKinds.size()) return absl::OkStatus();
    return was_refused ? absl::PermissionDeniedError("the subnet administrator refuses them")
                       : absl::UnavailableError("the subnet administrator does not answer");
  }

  absl::StatusOr<Payload> GetLocal(Attribute attribute) {
    std::optional<Payload> payload;
    const auto done = [&](const MadReply* reply) {
      if (reply != nullptr) payload = reply->payload;
    };
    const auto no_hops = [](int) { return DirectedRoute{}; };
    pipeline.Submit({.attribute = attribute, .route = no_hops, .done = done});
    RETURN_IF_ERROR(pipeline.Run({}));
    if (payload) return *payload;
    return absl::UnavailableError(
        fmt::format("{} does not answer: set m_key if the subnet manager uses one, and check the "
                    "adapter with ibstat",
                    transport->name()));
  }

  // Not cached, because the SM may change the P_Key table in any sweep.
  absl::StatusOr<DefaultPartitionKey> ReadDefaultPartitionKey() {
    ASSIGN_OR_RETURN(const Payload keys, GetLocal(Attribute::kPartitionTable));
    return DecodeDefaultPartitionKey(keys);
  }

  // Runs a DiscoveryPass, and returns its edits of `seen`.
  absl::StatusOr<FabricEditor> RunPass(const Fabric& seen, const DiscoveryScope& scope,
                                       const Interrupted& interrupted = {}) {
    ASSIGN_OR_RETURN(const Payload reply, GetLocal(Attribute::kNodeInfo));
    const std::optional<NodeInfo> own = DecodeNodeInfo(reply);
    if (!own) {
      return absl::UnavailableError(fmt::format(
          "{} has no GUID or no ports: check the adapter with ibstat", transport->name()));
    }
    for (int attempt = 1;; ++attempt) {
      DiscoveryPass pass(pipeline, cache, seen, scope, *own, transport->name());
      absl::Status status = pass.Run(interrupted);
      if (status.ok()) return std::move(pass.editor());
      if (!absl::IsAborted(status) || attempt == kMaxPasses) return status;
    }
  }

  absl::StatusOr<Fabric> UpdatedFabric(const Fabric& seen, const DiscoveryScope& scope,
                                       const Interrupted& interrupted = {}) {
    ASSIGN_OR_RETURN(FabricEditor editor, RunPass(seen, scope, interrupted));
    return std::move(editor).Finish();
  }

  absl::StatusOr<std::vector<Guid>> DifferingSwitches(const Fabric& seen,
                                                      const DiscoveryScope& scope,
                                                      const Interrupted& interrupted = {}) {
    ASSIGN_OR_RETURN(const FabricEditor editor, RunPass(seen, scope, interrupted));
    std::vector<Guid> switches = scope.switches;
    std::erase_if(switches, [&](Guid node) { return !editor.DiffersAt(node); });
    return switches;
  }

  std::unique_ptr<MadTransport> transport;
  MadPipeline pipeline;
  DiscoveryCache cache;
  absl::flat_hash_set<Guid> failed_audit;  // Switches that failed an audit and await a refresh.
  std::optional<MadAddress> sa_address;    // The SA to which we last subscribed.
  std::set<Notice> notices;
};

Prober::Prober(std::unique_ptr<MadTransport> transport, const ProbeOptions& options)
    : state_(std::make_unique<State>(std::move(transport), options)) {}

Prober::~Prober() = default;

Guid Prober::origin() const { return state_->transport->port_guid(); }

std::uint64_t Prober::probes_sent() const { return state_->pipeline.sent(); }

std::vector<Duplicate> Prober::duplicates() const {
  std::vector<Duplicate> duplicates;
  duplicates.reserve(state_->cache.duplicates.size());
  for (const auto& [behind, node] : state_->cache.duplicates) duplicates.push_back({node, behind});
  return duplicates;
}

absl::StatusOr<Fabric> Prober::Discover(const Fabric& known, const Interrupted& interrupted) {
  state_->cache = {};
  return state_->UpdatedFabric(known, {.everything = true}, interrupted);
}

absl::StatusOr<Fabric> Prober::Refresh(const Fabric& seen, std::span<const Guid> switches) {
  DiscoveryScope scope{.switches = ToVector(switches), .low_latency = true};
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
  RouteFinder finder(editor, state_->cache.depths);
  DiscoveryScope suspects{.low_latency = true};
  for (const Guid node : switches) {
    if (!seen.RowOf(node)) continue;
    const auto done = [&suspects, node](const MadReply* reply) {
      if (!reply || DecodeSwitchInfo(reply->payload).port_state_change)
        suspects.switches.push_back(node);
    };
    // The reply only selects suspects for a full pass. So the route is not verified, and a miss is
    // not retried.
    state_->pipeline.Submit({.target = {node, PortNum{0}},
                             .attribute = Attribute::kSwitchInfo,
                             .retry = RetryPolicy::kOnceQuickly,
                             .route = [&finder, node](int) { return finder.Find(node); },
                             .done = done});
  }
  RETURN_IF_ERROR(state_->pipeline.Run({}));
  if (suspects.switches.empty()) return suspects.switches;
  std::ranges::sort(suspects.switches);
  return state_->DifferingSwitches(seen, suspects);
}

absl::StatusOr<std::vector<Guid>> Prober::Scan(const Fabric& seen, std::span<const Guid> switches) {
  const FabricEditor editor(seen, OriginIn(seen, origin()));
  RouteFinder finder(editor, state_->cache.depths);
  std::set<Guid> suspects;
  std::set<Guid> silent;
  for (const Guid node : switches) {
    if (!seen.RowOf(node)) continue;
    for (const PortId port : PortsToScan(seen, *seen.Find(node))) {
      // A port whose peer is silent or a duplicate is up, but `seen` has it as Down. Compared with
      // `seen`, it would differ in every scan.
      const auto cached = state_->cache.silent_peers.find(port);
      if (state_->cache.duplicates.contains(port)) continue;
      const PortState state =
          cached != state_->cache.silent_peers.end() ? cached->second : seen.Find(port)->state;
      // As in Poll(), the reply only selects suspects.
      const auto done = [&, node, state](const MadReply* reply) {
        if (reply == nullptr) silent.insert(node);
        if (reply && DecodePortInfo(reply->payload, {}).state != state) suspects.insert(node);
      };
      state_->pipeline.Submit({.target = {port.node, PortNum{0}},
                               .attribute = Attribute::kPortInfo,
                               .modifier = Raw(port.port),
                               .retry = RetryPolicy::kOnce,
                               .route = [&, port](int) { return RouteTo(editor, finder, port); },
                               .done = done});
    }
  }
  RETURN_IF_ERROR(state_->pipeline.Run({}));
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
  RouteFinder finder(editor, state_->cache.depths);
  DrSmpSender sender(state_->pipeline, finder, false);
  std::vector<Table> tables(switches.size());
  std::vector<int> missing(switches.size(), 1);  // Replies still due, starting with SwitchInfo.
  for (std::size_t i = 0; i < switches.size(); ++i) {
    tables[i].node = switches[i];
    if (!seen.RowOf(switches[i])) continue;
    sender.Get({.to = {switches[i], PortNum{0}},
                .attribute = Attribute::kSwitchInfo,
                .done = [&, i](const MadReply* reply) {
                  if (reply == nullptr) return;
                  --missing[i];
                  ReadBlocks(sender, tables[i], DecodeSwitchInfo(reply->payload).top_lid,
                             options.blocks, missing[i]);
                }});
  }
  if (state_->pipeline.Run(options.interrupted).ok()) {
    sender.RecheckRoutes();
    state_->pipeline.Run(options.interrupted).IgnoreError();
  }
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (sender.misrouted().contains(switches[i])) tables[i].by_lid.clear();
    tables[i].complete = missing[i] == 0 && !tables[i].by_lid.empty();
  }
  return tables;
}

absl::StatusOr<std::optional<std::uint32_t>> Prober::ReadActivity(const Fabric& seen) {
  const SubnetManager* master = seen.FindMaster();
  const EndPort* end = master != nullptr ? seen.FindEndPort(master->port) : nullptr;
  std::optional<std::uint32_t> count;
  if (end == nullptr) return count;
  const FabricEditor editor(seen, OriginIn(seen, origin()));
  RouteFinder finder(editor, state_->cache.depths);
  const auto done = [&](const MadReply* reply) {
    if (reply != nullptr) count = DecodeActivity(reply->payload, end->guid);
  };
  state_->pipeline.Submit({.attribute = Attribute::kSmInfo,
                           .retry = RetryPolicy::kOnce,
                           .route = [&](int) { return RouteTo(editor, finder, end->id); },
                           .done = done});
  RETURN_IF_ERROR(state_->pipeline.Run({}));
  return count;
}

absl::Status Prober::ReadCounters(
    std::span<const CounterQuery> queries,
    const std::function<void(const CounterQuery&, const PortCounters*)>& take,
    const Interrupted& interrupted) {
  ASSIGN_OR_RETURN(const DefaultPartitionKey own, state_->ReadDefaultPartitionKey());
  // A request from one limited member to another is a P_Key violation, for which the target sends a
  // trap.
  if (!own.is_full) {
    return absl::PermissionDeniedError(fmt::format(
        "no error counters are read, as {} is not a full member of the default partition: make "
        "it one in the subnet manager's partitions.conf",
        state_->transport->name()));
  }
  for (const CounterQuery& query : queries) {
    const MadAddress to{.lid = query.lid, .key_index = own.key_index};
    const auto done = [&take, &query](const MadReply* reply) {
      const std::optional<PortCounters> counters =
          reply != nullptr ? DecodeCounters(reply->payload, query.port.port) : std::nullopt;
      take(query, counters ? &*counters : nullptr);
    };
    state_->pipeline.Submit({.target = {query.port.node, PortNum{0}},
                             .retry = RetryPolicy::kOnce,
                             .done = done,
                             .lid_routed = std::make_shared<LidRoutedMad>(
                                 LidRoutedMad{EncodeCountersGet(query.port.port), to})});
  }
  return state_->pipeline.Run(interrupted);
}

absl::Status Prober::Subscribe() {
  ASSIGN_OR_RETURN(const Payload reply, state_->GetLocal(Attribute::kPortInfo));
  const PortInfo own = DecodePortInfo(reply, {});
  if (own.state != PortState::kActive || own.master_lid == Lid{}) {
    return absl::UnavailableError("no subnet manager has made the local port Active");
  }
  ASSIGN_OR_RETURN(const DefaultPartitionKey key, state_->ReadDefaultPartitionKey());
  // The SM's own port is a full member, so a limited key works too.
  state_->sa_address = {
      .lid = own.master_lid, .service_level = own.master_service_level, .key_index = key.key_index};
  return state_->SetSubscriptions(true);
}

void Prober::Unsubscribe() {
  if (state_->sa_address) state_->SetSubscriptions(false).IgnoreError();
  state_->sa_address.reset();
}

absl::StatusOr<std::set<Notice>> Prober::TakeNotices() {
  RETURN_IF_ERROR(state_->pipeline.Drain());
  return std::exchange(state_->notices, {});
}

}  // namespace mapperd
