#include "common/rpc/api_messages.h"

#include <algorithm>
#include <functional>

#include "common/codec/codec.h"
#include "common/codec/node_codec.h"
#include "core/fabric/hosts.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

using Status = v1::GetStatusResponse;

constexpr std::size_t kMapChunkBytes = 256 << 10;
constexpr int kItemsInPart = 2000;

void Set(const Fabric& fabric, PortId id, Status::Place* place) {
  place->set_guid(Raw(id.node));
  place->set_name(DisplayName(fabric, id.node));
  place->set_port(Raw(id.port));
}

void Set(const Fabric& fabric, PortId end, Status::Cable* cable) {
  Set(fabric, end, cable->mutable_a());
  const Port* port = fabric.Find(end);
  if (port && port->peer) Set(fabric, *port->peer, cable->mutable_b());
}

void Set(const Fabric& fabric, const Host& host, v1::Topology::Host* message) {
  message->set_name(host.name);
  message->set_name_source(std::string(ToString(host.source)));
  for (std::size_t i = 0; i < host.ports.size(); ++i) {
    const EndPort& end = *host.ports[i];
    v1::Topology::Port& port = *message->add_ports();
    port.set_guid(Raw(end.guid));
    codec::ToProto(end.id, port.mutable_id());
    port.set_device(Printable(host.devices[i]));
    port.set_lid(IsUnicast(end.lid) ? Raw(end.lid) : 0);
    port.set_lmc(end.lmc);
    port.set_present(end.present);
    codec::ToProto(*fabric.Find(end.id)->peer, port.mutable_peer());
  }
}

void Set(const Node& node, v1::Topology::Switch* message) {
  message->set_guid(Raw(node.guid));
  message->set_name(DisplayName(node));
  message->set_lid(IsUnicast(node.ports[0].lid) ? Raw(node.ports[0].lid) : 0);
  message->set_port_count(node.ports.size() - 1);
  message->set_present(!node.absent_since);
}

void Set(PortId id, const Port& port, v1::Topology::Link* link) {
  codec::ToProto(id, link->mutable_a());
  codec::ToProto(*port.peer, link->mutable_b());
  link->set_state(static_cast<v1::NodeChange::Port::State>(port.state));
  link->set_lanes(port.lanes);
  link->set_speed(static_cast<v1::NodeChange::Port::Speed>(port.speed));
  link->set_megabits_per_second(MegabitsPerSecond(port));
  link->set_mtu(port.mtu);
}

v1::Role RoleOf(Role role, bool is_coordinator) {
  return is_coordinator         ? v1::ROLE_COORDINATOR
         : role == Role::kAgent ? v1::ROLE_AGENT
                                : v1::ROLE_CANDIDATE;
}

// Returns the kMaxHealthEntries items of the greatest `weight`, in their original order.
template <typename T, typename Weight>
std::vector<const T*> Worst(const std::vector<T>& items, Weight weight) {
  std::vector<const T*> worst;
  worst.reserve(items.size());
  for (const T& item : items) worst.push_back(&item);
  if (worst.size() <= kMaxHealthEntries) return worst;
  std::ranges::stable_sort(worst, std::greater(), weight);
  worst.resize(kMaxHealthEntries);
  std::ranges::sort(worst);
  return worst;
}

}  // namespace

Status StatusOf(const Map& map) {
  const Fabric& fabric = map.fabric;
  Status status;
  status.set_cluster(Printable(map.cluster));
  status.set_mode(static_cast<v1::Mode>(map.mode));
  status.set_epoch(Raw(map.epoch));
  status.set_changed_at_ms(codec::ToMs(map.changed_at));
  const FabricCounts counts = Count(fabric);
  status.set_switches(counts.switches);
  status.set_adapters(counts.adapters);
  status.set_links(counts.links);
  status.set_hosts(std::ranges::count_if(HostsOf(fabric), [](const Host& host) {
    return std::ranges::any_of(host.ports, &EndPort::present);
  }));
  for (const SubnetManager& manager : fabric.managers()) {
    Status::Manager& message = *status.add_managers();
    const EndPort* end = fabric.FindEndPort(manager.port);
    message.set_port_guid(Raw(manager.port));
    message.set_name(DisplayName(fabric, end ? end->id.node : manager.port));
    message.set_state(static_cast<v1::MapChange::Managers::Manager::State>(manager.state));
    message.set_priority(manager.priority);
  }
  for (const Hold& hold : map.holds) {
    Status::Hold& message = *status.add_holds();
    Set(fabric, hold.link, message.mutable_link());
    message.set_strikes(hold.strikes);
    message.set_held(hold.held);
  }
  for (const PortId link : map.policy.drained_links) Set(fabric, link, status.add_drained_links());
  for (const Guid node : map.policy.drained_nodes) Set(fabric, {node}, status.add_drained_nodes());
  status.set_frozen(map.policy.frozen);
  return status;
}

void AddDaemonStatus(const DaemonStatus& daemon, Status& status) {
  if (!daemon.cluster.empty()) {  // Otherwise the map's own cluster and mode are shown.
    status.set_cluster(Printable(daemon.cluster));
    if (daemon.role == Role::kCandidate) status.set_mode(static_cast<v1::Mode>(daemon.mode));
  }
  status.set_role(RoleOf(daemon.role, daemon.leading));
  status.set_coordinator(Printable(daemon.coordinator));
  status.set_provisional(daemon.provisional);
  status.set_nodes(daemon.nodes);
  status.set_children(daemon.children);
  status.set_committed(std::max(Raw(daemon.committed), status.epoch()));
  status.set_installed(IsInstalled(daemon, Epoch{status.epoch()}));
  status.set_confirmed_at_ms(codec::ToMs(daemon.confirmed_at));
  for (const Problem& problem : daemon.problems) {
    status.add_problems(Printable(problem.message));
    *status.add_problem_details() = ToProto(problem);
  }
  for (const std::string& note : daemon.notes) status.add_notes(Printable(note));
  status.set_probes_sent(daemon.probes_sent);
  status.set_blocks_written(daemon.blocks_written);
  status.set_blocks_mended(daemon.blocks_mended);
}

std::vector<std::string> MapChunks(const Map& map) {
  const std::string bytes = EncodeMap(map);
  std::vector<std::string> chunks;
  v1::MapChunk chunk;
  chunk.set_epoch(Raw(map.epoch));
  for (std::size_t at = 0; at < bytes.size(); at += kMapChunkBytes) {
    chunk.set_data(bytes.substr(at, kMapChunkBytes));
    chunks.push_back(chunk.SerializeAsString());
  }
  return chunks;
}

std::vector<std::string> TopologyParts(const Map& map) {
  std::vector<std::string> parts;
  v1::Topology part;
  int items = 0;
  const auto flush = [&] {
    part.set_cluster(Printable(map.cluster));
    part.set_epoch(Raw(map.epoch));
    parts.push_back(part.SerializeAsString());
    part.Clear();
    items = 0;
  };
  const auto with_room = [&](int more) -> v1::Topology& {
    if (items + more > kItemsInPart) flush();
    items += more;
    return part;
  };
  for (const Host& host : HostsOf(map.fabric)) {
    Set(map.fabric, host, with_room(host.ports.size()).add_hosts());
  }
  for (const Node& node : map.fabric.nodes()) {
    if (node.IsSwitch()) Set(node, with_room(1).add_switches());
    for (std::size_t number = 1; number < node.ports.size(); ++number) {
      const PortId id{node.guid, static_cast<PortNum>(number)};
      const Port& port = node.ports[number];
      if (port.peer && id <= *port.peer) Set(id, port, with_room(1).add_links());
    }
  }
  flush();
  return parts;
}

static_assert(Raw(Problem::Subject::Type::kAddress) == v1::Problem::Subject::Type_MAX);

v1::Problem ToProto(const Problem& problem) {
  v1::Problem message;
  message.set_kind(std::string(ToString(problem.kind)));
  if (problem.severity == Problem::Severity::kCritical) message.set_severity(v1::Problem::CRITICAL);
  message.set_message(Printable(problem.message));
  for (const Problem::Subject& subject : problem.subjects) {
    v1::Problem::Subject& added = *message.add_subjects();
    added.set_type(static_cast<v1::Problem::Subject::Type>(subject.type));
    added.set_name(Printable(subject.name));
    added.set_guid(Raw(subject.id.node));
    added.set_port(Raw(subject.id.port));
  }
  return message;
}

Problem FromProto(const std::string& message, const v1::Problem& details) {
  Problem problem(ProblemKindNamed(details.kind()), message);
  problem.severity = details.severity() == v1::Problem::CRITICAL ? Problem::Severity::kCritical
                                                                 : Problem::Severity::kWarning;
  for (const v1::Problem::Subject& subject : details.subjects()) {
    if (!v1::Problem::Subject::Type_IsValid(subject.type())) continue;
    problem.subjects.push_back({static_cast<Problem::Subject::Type>(subject.type()),
                                Printable(subject.name()),
                                {Guid{subject.guid()}, static_cast<PortNum>(subject.port())}});
  }
  return problem;
}

// The two enums list the kinds in the same order, after UNSPECIFIED.
static_assert(Raw(AdminChange::Kind::kRollback) + 1 == v1::ApplyRequest::ROLLBACK);

v1::ApplyRequest ToProto(const AdminChange& change) {
  v1::ApplyRequest request;
  request.set_kind(static_cast<v1::ApplyRequest::Kind>(Raw(change.kind) + 1));
  for (const PortId link : change.links) codec::ToProto(link, request.add_links());
  for (const Guid node : change.nodes) request.add_nodes(Raw(node));
  request.set_epoch(Raw(change.epoch));
  request.set_dry_run(change.dry_run);
  request.set_force(change.force);
  return request;
}

absl::StatusOr<AdminChange> FromProto(const v1::ApplyRequest& request) {
  using enum AdminChange::Kind;
  if (request.kind() == v1::ApplyRequest::UNSPECIFIED ||
      !v1::ApplyRequest::Kind_IsValid(request.kind())) {
    return absl::InvalidArgumentError(
        "the request names no kind of change that this mapperd knows");
  }
  AdminChange change{.kind = static_cast<AdminChange::Kind>(request.kind() - 1),
                     .epoch = Epoch{request.epoch()},
                     .dry_run = request.dry_run(),
                     .force = request.force()};
  for (const v1::PortId& link : request.links()) {
    if (link.port() > kMaxPorts) {
      return absl::InvalidArgumentError(fmt::format("no node has a port {}", link.port()));
    }
    change.links.push_back(codec::FromProto(link));
  }
  for (const std::uint64_t node : request.nodes()) change.nodes.push_back(Guid{node});
  const bool drains = change.kind == kDrain || change.kind == kUndrain;
  if (drains == (change.links.empty() && change.nodes.empty())) {
    return absl::InvalidArgumentError("drain and undrain need links or nodes; no other takes any");
  }
  if ((change.kind == kRollback) == (change.epoch == Epoch{})) {
    return absl::InvalidArgumentError("rollback needs an epoch; no other change takes one");
  }
  return change;
}

v1::ApplyResponse ToProto(const ChangeOutcome& outcome) {
  v1::ApplyResponse response;
  response.set_epoch(Raw(outcome.epoch));
  response.set_changed(outcome.changed);
  response.mutable_routes()->set_broken(outcome.routes.broken);
  response.mutable_routes()->set_moved(outcome.routes.moved);
  response.mutable_routes()->set_excess(outcome.routes.excess);
  response.set_waves(outcome.waves);
  response.set_entries(outcome.entries);
  response.set_paused(outcome.paused);
  response.set_balance_before(outcome.balance_before);
  response.set_balance_after(outcome.balance_after);
  return response;
}

ChangeOutcome FromProto(const v1::ApplyResponse& response) {
  const v1::Disturbance& routes = response.routes();
  return {.epoch = Epoch{response.epoch()},
          .changed = response.changed(),
          .routes = {routes.broken(), routes.moved(), routes.excess()},
          .waves = response.waves(),
          .entries = response.entries(),
          .paused = response.paused(),
          .balance_before = response.balance_before(),
          .balance_after = response.balance_after()};
}

v1::GetHistoryResponse ToProto(const std::vector<EpochRecord>& records) {
  v1::GetHistoryResponse response;
  for (const EpochRecord& record : records) ToProto(record, response.add_records());
  return response;
}

std::vector<EpochRecord> FromProto(const v1::GetHistoryResponse& response) {
  std::vector<EpochRecord> records;
  for (const v1::EpochRecord& record : response.records()) records.push_back(FromProto(record));
  return records;
}

v1::GetNodesResponse ToProto(const std::vector<NodeStatus>& nodes) {
  v1::GetNodesResponse response;
  for (const NodeStatus& node : nodes) {
    v1::GetNodesResponse::Node& message = *response.add_nodes();
    message.set_name(Printable(node.name));
    message.set_role(RoleOf(node.role, node.is_coordinator));
    message.set_live(node.is_live);
    message.set_epoch(Raw(node.epoch));
    message.set_lag(node.lag);
    if (node.silent_for) message.set_silent_for_ms(node.silent_for->count());
    message.set_release(Printable(node.release));
    message.set_protocol(node.protocol);
    message.set_objection(Printable(node.objection));
  }
  return response;
}

std::vector<NodeStatus> FromProto(const v1::GetNodesResponse& response) {
  std::vector<NodeStatus> nodes;
  for (const v1::GetNodesResponse::Node& message : response.nodes()) {
    NodeStatus& node = nodes.emplace_back(
        NodeStatus{.name = Printable(message.name()),
                   .role = message.role() == v1::ROLE_AGENT ? Role::kAgent : Role::kCandidate,
                   .is_coordinator = message.role() == v1::ROLE_COORDINATOR,
                   .is_live = message.live(),
                   .epoch = Epoch{message.epoch()},
                   .lag = message.lag(),
                   .release = Printable(message.release()),
                   .protocol = message.protocol(),
                   .objection = Printable(message.objection())});
    if (message.has_silent_for_ms()) node.silent_for.emplace(message.silent_for_ms());
  }
  return nodes;
}

static_assert(Raw(Rise::Counter::kVl15Dropped) == v1::GetHealthResponse::Rise::Counter_MAX);

v1::GetHealthResponse ToProto(const Health& health) {
  v1::GetHealthResponse response;
  for (const Duplicate* duplicate : Worst(health.duplicates, &Duplicate::node)) {
    auto& message = *response.add_duplicates();
    message.set_guid(Raw(duplicate->node));
    codec::ToProto(duplicate->behind, message.mutable_behind());
  }
  for (const Flap* flap : Worst(health.flaps, &Flap::failures)) {
    auto& message = *response.add_flaps();
    codec::ToProto(flap->link, message.mutable_link());
    message.set_failures(flap->failures);
    message.set_last_ms(codec::ToMs(flap->last));
  }
  for (const Rise* rise : Worst(health.rises, &Rise::by)) {
    auto& message = *response.add_rises();
    codec::ToProto(rise->port, message.mutable_port());
    message.set_counter(static_cast<v1::GetHealthResponse::Rise::Counter>(rise->counter));
    message.set_by(rise->by);
    message.set_from_ms(codec::ToMs(rise->from));
    message.set_to_ms(codec::ToMs(rise->to));
    message.set_saturated(rise->saturated);
  }
  response.set_ports_compared(health.ports_compared);
  response.set_ports_watched(health.ports_watched);
  return response;
}

Health FromProto(const v1::GetHealthResponse& response) {
  Health health{.ports_compared = response.ports_compared(),
                .ports_watched = response.ports_watched()};
  for (const auto& duplicate : response.duplicates()) {
    health.duplicates.push_back({Guid{duplicate.guid()}, codec::FromProto(duplicate.behind())});
  }
  for (const auto& flap : response.flaps()) {
    health.flaps.push_back(
        {codec::FromProto(flap.link()), flap.failures(), codec::FromMs(flap.last_ms())});
  }
  for (const auto& rise : response.rises()) {
    // A later release may report more counters.
    if (!v1::GetHealthResponse::Rise::Counter_IsValid(rise.counter())) continue;
    health.rises.push_back(
        {codec::FromProto(rise.port()), static_cast<Rise::Counter>(rise.counter()), rise.by(),
         codec::FromMs(rise.from_ms()), codec::FromMs(rise.to_ms()), rise.saturated()});
  }
  return health;
}

}  // namespace mapperd
