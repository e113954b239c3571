#include "common/codec/codec.h"

#include <algorithm>

#include "common/codec/column_codec.h"
#include "common/codec/envelope.h"
#include "common/codec/node_codec.h"
#include "common/codec/report_codec.h"
#include "core/util/status_macros.h"
#include "fmt/core.h"
#include "proto/map.pb.h"

namespace mapperd {
namespace codec {
namespace {

using v1::MapChange;
using Manager = MapChange::Managers::Manager;

constexpr std::size_t kMaxColumns = 1 << 20;
constexpr std::size_t kMaxEntries = 1 << 29;

void AddGuids(const auto& guids, google::protobuf::RepeatedField<std::uint64_t>* field) {
  for (const Guid guid : guids) field->Add(Raw(guid));
}

std::vector<Guid> GuidsIn(const google::protobuf::RepeatedField<std::uint64_t>& field) {
  std::vector<Guid> guids;
  for (const std::uint64_t guid : field) guids.push_back(Guid{guid});
  return guids;
}

void EncodeLaneCheck(const LaneCheck& check, v1::LaneCheck& message) {
  message.set_result(static_cast<v1::LaneCheck::Result>(check.result));
  message.set_lanes(check.lanes);
  message.set_pairs(check.pairs);
  message.set_examined(check.examined);
  for (const PortId port : check.loop) ToProto(port, message.add_loop());
}

LaneCheck DecodeLaneCheck(const v1::LaneCheck& message) {
  if (!v1::LaneCheck::Result_IsValid(message.result())) return {};
  LaneCheck check{.result = static_cast<LaneCheck::Result>(message.result()),
                  .lanes = message.lanes(),
                  .pairs = message.pairs(),
                  .examined = message.examined()};
  for (const v1::PortId& port : message.loop()) check.loop.push_back(FromProto(port));
  return check;
}

// Builds the first message, which holds everything but the nodes and the LFT entries.
MapChange EncodeSummary(const Map& from, const Map& to) {
  MapChange summary;
  summary.set_base_epoch(Raw(from.epoch));
  summary.set_base_changed_at_ms(ToMs(from.changed_at));
  summary.set_cluster(to.cluster);
  summary.set_epoch(Raw(to.epoch));
  summary.set_mode(static_cast<v1::Mode>(to.mode));
  summary.set_changed_at_ms(ToMs(to.changed_at));

  const Routing& old = from.routing;
  const Routing& routing = to.routing;
  summary.set_fit(static_cast<MapChange::Fit>(routing.fit));
  summary.set_rows(routing.routes.switches.size());
  summary.set_columns(routing.routes.columns.size());
  summary.set_has_homes(!routing.homes.empty());
  if (routing.routes.unread != old.routes.unread) {
    AddGuids(routing.routes.unread, summary.mutable_unread()->mutable_guids());
  }
  if (routing.order != old.order) AddGuids(routing.order, summary.mutable_order()->mutable_guids());
  if (routing.home_order != old.home_order) {
    AddGuids(routing.home_order, summary.mutable_home_order()->mutable_guids());
  }

  if (!std::ranges::equal(to.fabric.managers(), from.fabric.managers())) {
    MapChange::Managers& managers = *summary.mutable_managers();
    for (const SubnetManager& manager : to.fabric.managers()) {
      Manager& added = *managers.add_managers();
      added.set_port(Raw(manager.port));
      added.set_state(static_cast<Manager::State>(manager.state));
      added.set_priority(manager.priority);
    }
  }
  if (to.policy != from.policy) {
    MapChange::Policy& policy = *summary.mutable_policy();
    for (const PortId link : to.policy.drained_links) ToProto(link, policy.add_drained_links());
    AddGuids(to.policy.drained_nodes, policy.mutable_drained_nodes());
    policy.set_frozen(to.policy.frozen);
  }
  if (to.holds != from.holds) {
    MapChange::Holds& holds = *summary.mutable_holds();
    for (const Hold& hold : to.holds) {
      MapChange::Holds::Hold& added = *holds.add_holds();
      ToProto(hold.link, added.mutable_link());
      added.set_strikes(hold.strikes);
      added.set_held(hold.held);
    }
  }
  if (to.paths != from.paths) mapperd::ToProto(to.paths, summary.mutable_path_rules());
  for (const PortId link : to.unhealthy_links) ToProto(link, summary.add_unhealthy_links());
  if (to.lane_check != LaneCheck()) EncodeLaneCheck(to.lane_check, *summary.mutable_lane_check());
  summary.set_knows_virtual_ports(to.knows_virtual_ports);
  return summary;
}

// Returns a map that has no fabric and no LFT entries yet.
absl::StatusOr<Map> DecodeSummary(const Map& from, const MapChange& summary) {
  if (!v1::Mode_IsValid(summary.mode()) || !MapChange::Fit_IsValid(summary.fit())) {
    return Damaged("its mode or its fit is unknown");
  }
  Map map{.cluster = summary.cluster(),
          .epoch = Epoch{summary.epoch()},
          .mode = static_cast<Mode>(summary.mode()),
          .changed_at = FromMs(summary.changed_at_ms())};
  const Routing& old = from.routing;
  Routing& routing = map.routing;
  routing.fit = static_cast<Routing::Fit>(summary.fit());
  routing.routes.unread =
      summary.has_unread() ? GuidsIn(summary.unread().guids()) : old.routes.unread;
  routing.order = summary.has_order() ? GuidsIn(summary.order().guids()) : old.order;
  routing.home_order =
      summary.has_home_order() ? GuidsIn(summary.home_order().guids()) : old.home_order;

  for (const v1::PortId& link : summary.policy().drained_links()) {
    map.policy.drained_links.insert(FromProto(link));
  }
  for (const std::uint64_t node : summary.policy().drained_nodes()) {
    map.policy.drained_nodes.insert(Guid{node});
  }
  map.policy.frozen = summary.policy().frozen();
  if (!summary.has_policy()) map.policy = from.policy;
  for (const MapChange::Holds::Hold& hold : summary.holds().holds()) {
    map.holds.push_back({FromProto(hold.link()), hold.strikes(), hold.held()});
  }
  if (!summary.has_holds()) map.holds = from.holds;
  map.paths = summary.has_path_rules() ? mapperd::FromProto(summary.path_rules()) : from.paths;
  for (const v1::PortId& link : summary.unhealthy_links()) {
    map.unhealthy_links.insert(FromProto(link));
  }
  map.lane_check = DecodeLaneCheck(summary.lane_check());
  map.knows_virtual_ports = summary.knows_virtual_ports();
  return map;
}

absl::StatusOr<std::vector<SubnetManager>> DecodeManagers(const Fabric& from,
                                                          const MapChange& summary) {
  if (!summary.has_managers()) return std::vector(from.managers().begin(), from.managers().end());
  std::vector<SubnetManager> managers;
  for (const Manager& manager : summary.managers().managers()) {
    if (!Manager::State_IsValid(manager.state()) || manager.priority() > 0xff) {
      return Damaged("a subnet manager has an impossible state or priority");
    }
    managers.push_back({Guid{manager.port()}, static_cast<SubnetManager::State>(manager.state()),
                        static_cast<std::uint8_t>(manager.priority())});
  }
  return managers;
}

// Checks everything but the LFT entries, which the decoder has not read when it calls this.
absl::Status Check(const Map& from, const Map& to, const NodeChanges& changes) {
  RETURN_IF_ERROR(CheckNodes(from.fabric, to.fabric, changes));
  const Routes& routes = to.routing.routes;
  if (routes.destinations.size() > kMaxColumns) return OverLimit(kMaxColumns, "destinations");
  if (routes.switches.size() * routes.destinations.size() > kMaxEntries) {
    return OverLimit(kMaxEntries, "table entries");
  }
  if (!std::ranges::is_sorted(routes.unread) ||
      !std::ranges::includes(routes.switches, routes.unread)) {
    return Damaged("its unread switches are not among its switches");
  }
  if (!IsPlausible(to.changed_at)) return Damaged("its time is impossible");
  if (std::ranges::any_of(to.holds, [](const Hold& hold) { return hold.strikes < 0; })) {
    return Damaged("a link has a negative count of failures");
  }
  for (const PortId end : to.lane_check.loop) {
    const Port* port = to.fabric.Find(end);
    if (!port || !port->peer) return Damaged("its credit loop crosses a cable that it lacks");
  }
  return absl::OkStatus();
}

absl::Status Misaligned() { return Damaged("its routes are not aligned with its fabric"); }

bool IsAligned(const Map& map) {
  const Routes& routes = map.routing.routes;
  const std::vector<Column>& homes = map.routing.homes;
  const auto fits = [&](const Column& column) {
    return column && column->size() == routes.switches.size();
  };
  return mapperd::IsAligned(routes, map.fabric) &&
         (homes.empty() || homes.size() == routes.columns.size()) &&
         std::ranges::all_of(routes.columns, fits) && std::ranges::all_of(homes, fits);
}

struct Encoding {
  std::string body;
  NodeChanges changes;
  std::size_t summary_size = 0;
  std::size_t columns_at = 0;
};

Encoding Encode(Content content, const Map& from, const Map& to) {
  MapChange summary = EncodeSummary(from, to);
  std::string body;
  NodeChanges changes = EncodeNodes(from.fabric, to.fabric, body);
  AddGuids(changes.removed, summary.mutable_removed_nodes());
  summary.set_node_changes(changes.changed.size());
  summary.set_report_changes(changes.report_messages);
  if (content == Content::kMap) {  // Avoids the copies of a large string as it grows.
    body.reserve(body.size() + kMaxMessageBytes +
                 std::size_t{summary.columns()} * (summary.rows() + 16));
  }
  const std::size_t nodes_size = body.size();
  summary.set_column_changes(EncodeColumns(from.routing, to.routing, body));
  std::string first;
  Append(summary, first);
  body.insert(0, first);
  return {std::move(body), std::move(changes), first.size(), first.size() + nodes_size};
}

absl::StatusOr<Encoding> CheckAndEncode(Content content, const Map& from, const Map& to) {
  if (!IsAligned(to)) return Misaligned();
  Encoding encoding = Encode(content, from, to);
  if (encoding.summary_size > kMaxMessageBytes) {
    return OverLimit(kMaxMessageBytes, "bytes in one message");
  }
  RETURN_IF_ERROR(Check(from, to, encoding.changes));
  return encoding;
}

absl::StatusOr<Map> Decode(const Map& from, MessageReader reader) {
  MapChange summary;
  RETURN_IF_ERROR(reader.Next(summary));
  if (summary.base_epoch() != Raw(from.epoch)) {
    return absl::FailedPreconditionError(fmt::format(
        "the delta applies to epoch {}, not to epoch {}", summary.base_epoch(), Raw(from.epoch)));
  }
  if (summary.base_changed_at_ms() != ToMs(from.changed_at)) {
    return absl::FailedPreconditionError(
        fmt::format("the delta applies to another map of epoch {}", summary.base_epoch()));
  }
  ASSIGN_OR_RETURN(Map map, DecodeSummary(from, summary));

  NodeChanges changes{.removed = GuidsIn(summary.removed_nodes())};
  ASSIGN_OR_RETURN(auto nodes, DecodeNodes(from.fabric, summary.node_changes(), reader, changes));
  RETURN_IF_ERROR(DecodeReports(from.fabric, summary.report_changes(), reader, nodes));
  ASSIGN_OR_RETURN(auto managers, DecodeManagers(from.fabric, summary));
  map.fabric = Fabric(std::move(nodes), std::move(managers));

  // The destinations are counted before they are listed, since each port may have 128 of them.
  std::size_t columns = 0;
  for (const EndPort& end : map.fabric.end_ports()) columns += end.row ? 1 << end.lmc : 0;
  if (columns > kMaxColumns) return OverLimit(kMaxColumns, "destinations");
  Routes& routes = map.routing.routes;
  routes.switches.assign(map.fabric.switches().begin(), map.fabric.switches().end());
  routes.destinations = DestinationsOf(map.fabric);
  RETURN_IF_ERROR(Check(from, map, changes));
  if (summary.rows() != routes.switches.size() || summary.columns() != columns) return Misaligned();

  RETURN_IF_ERROR(DecodeColumns(from.routing, summary.column_changes(), summary.has_homes(), reader,
                                map.routing));
  return map;
}

EpochRecord::Step DecodeStep(const v1::EpochRecord::Step& message) {
  const auto known = std::ranges::find(kStepNames, message.name());
  return {.kind = static_cast<StepKind>(known - kStepNames.begin()),
          .took = std::chrono::microseconds{message.took_us()},
          .unknown_name = known == kStepNames.end() ? Printable(message.name()) : ""};
}
static_assert(kStepNames.size() == static_cast<std::size_t>(StepKind::kUnknown));

// The format has no field for the install state. Every release reads it from these two steps.
InstallState InstallStateOf(const std::vector<EpochRecord::Step>& steps) {
  const auto has = [&](StepKind kind) {
    return std::ranges::count(steps, kind, &EpochRecord::Step::kind) > 0;
  };
  if (has(StepKind::kInstall)) return InstallState::kInstalled;
  return has(StepKind::kActivate) ? InstallState::kActivated : InstallState::kCommitted;
}

}  // namespace
}  // namespace codec

using codec::Content;
using codec::MessageReader;

std::string EncodeMap(const Map& map) {
  return WrapInEnvelope(Content::kMap, codec::Encode(Content::kMap, {}, map).body);
}

absl::StatusOr<Map> DecodeMap(std::string_view bytes) {
  ASSIGN_OR_RETURN(MessageReader reader, MessageReader::Open(Content::kMap, bytes));
  return codec::Decode({}, std::move(reader));
}

bool IsSavedMap(std::string_view bytes) {
  return !bytes.empty() && codec::kMagic.starts_with(bytes.substr(0, codec::kMagic.size()));
}

std::string EncodeDelta(const Map& from, const Map& to) {
  return WrapInEnvelope(Content::kDelta, codec::Encode(Content::kDelta, from, to).body);
}

absl::StatusOr<Map> ApplyDelta(const Map& from, std::string_view bytes) {
  ASSIGN_OR_RETURN(MessageReader reader, MessageReader::Open(Content::kDelta, bytes));
  return codec::Decode(from, std::move(reader));
}

absl::StatusOr<std::string> CheckAndEncodeMap(const Map& map) {
  ASSIGN_OR_RETURN(const auto encoding, codec::CheckAndEncode(Content::kMap, {}, map));
  return WrapInEnvelope(Content::kMap, encoding.body);
}

absl::StatusOr<std::string> CheckAndEncodeDelta(const Map& from, const Map& to) {
  ASSIGN_OR_RETURN(const auto encoding, codec::CheckAndEncode(Content::kDelta, from, to));
  return WrapInEnvelope(Content::kDelta, encoding.body);
}

absl::StatusOr<BareDelta> CheckAndEncodeBareDelta(const Map& from, const Map& to) {
  ASSIGN_OR_RETURN(const auto encoding, codec::CheckAndEncode(Content::kDelta, from, to));
  return BareDelta{encoding.body.substr(0, encoding.columns_at),
                   encoding.body.substr(encoding.columns_at)};
}

absl::StatusOr<Map> ApplyBareDelta(const Map& from, std::string_view nodes,
                                   std::string_view columns) {
  return codec::Decode(from, MessageReader::Bare(std::string(nodes).append(columns)));
}

void ToProto(const EpochRecord& record, v1::EpochRecord* message) {
  message->Clear();
  message->set_epoch(Raw(record.epoch));
  message->set_at_ms(codec::ToMs(record.at));
  message->set_cause(Printable(record.cause));
  message->mutable_routes()->set_broken(record.routes.broken);
  message->mutable_routes()->set_moved(record.routes.moved);
  message->mutable_routes()->set_excess(record.routes.excess);
  message->set_paused(record.paused);
  message->set_waves(record.waves);
  message->set_blocks(record.blocks);
  for (const EpochRecord::Step& step : record.steps) {
    v1::EpochRecord::Step& added = *message->add_steps();
    added.set_name(Printable(step.name()));
    added.set_took_us(step.took.count());
  }
  message->set_asked(record.asked);
  message->set_acknowledged(record.acknowledged);
  for (const std::string& name : record.silent) message->add_silent(Printable(name));
  for (const std::string& text : record.objections) message->add_objections(Printable(text));
}

EpochRecord FromProto(const v1::EpochRecord& message) {
  const v1::Disturbance& routes = message.routes();
  EpochRecord record{.epoch = Epoch{message.epoch()},
                     .at = codec::FromMs(message.at_ms()),
                     .cause = Printable(message.cause()),
                     .routes = {routes.broken(), routes.moved(), routes.excess()},
                     .paused = message.paused(),
                     .waves = message.waves(),
                     .blocks = message.blocks(),
                     .asked = message.asked(),
                     .acknowledged = message.acknowledged()};
  for (const std::string& name : message.silent()) record.silent.push_back(Printable(name));
  for (const std::string& text : message.objections()) record.objections.push_back(Printable(text));
  for (const auto& step : message.steps()) record.steps.push_back(codec::DecodeStep(step));
  record.install_state = codec::InstallStateOf(record.steps);
  return record;
}

std::string EncodeRecord(const EpochRecord& record) {
  v1::EpochRecord message;
  ToProto(record, &message);
  if (codec::InstallStateOf(record.steps) < record.install_state) {
    const bool is_installed = record.install_state == InstallState::kInstalled;
    message.add_steps()->set_name(
        EpochRecord::Step{is_installed ? StepKind::kInstall : StepKind::kActivate}.name());
  }
  std::string body;
  codec::Append(message, body);
  return codec::WrapInEnvelope(Content::kRecord, body);
}

absl::StatusOr<EpochRecord> DecodeRecord(std::string_view bytes) {
  ASSIGN_OR_RETURN(auto reader, MessageReader::Open(Content::kRecord, bytes));
  v1::EpochRecord message;
  RETURN_IF_ERROR(reader.Next(message));
  return FromProto(message);
}

}  // namespace mapperd
