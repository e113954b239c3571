#include "mapperd/discovery/prober.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "fmt/core.h"
#include "mapperd/discovery/survey.h"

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

}  // namespace

struct Prober::State {
  State(std::unique_ptr<Transport> opened, const ProbeOptions& options)
      : transport(std::move(opened)), pipeline(*transport, options) {}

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
  absl::flat_hash_set<Guid> failed_audit;  // And not refreshed since.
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

}  // namespace mapperd
