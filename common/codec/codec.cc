#include "common/codec/codec.h"

#include <algorithm>

#include "common/codec/column_codec.h"
#include "common/codec/envelope.h"
#include "common/codec/node_codec.h"
#include "common/codec/rules_codec.h"
#include "fmt/core.h"
#include "proto/map.pb.h"

namespace mapperd {
namespace codec {
namespace {

using Head = v1::MapChange;
using Manager = Head::Managers::Manager;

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

// Everything but the nodes and the entries.
Head EncodeHead(const Map& from, const Map& to) {
  Head head;
  head.set_base_epoch(Raw(from.epoch));
  head.set_base_changed_at_ms(ToMs(from.changed_at));
  head.set_cluster(to.cluster);
  head.set_epoch(Raw(to.epoch));
  head.set_mode(static_cast<v1::Mode>(to.mode));
  head.set_changed_at_ms(ToMs(to.changed_at));

  const Routing& old = from.routing;
  const Routing& routing = to.routing;
  head.set_fit(static_cast<Head::Fit>(routing.fit));
  head.set_rows(routing.routes.switches.size());
  head.set_columns(routing.routes.columns.size());
  head.set_has_homes(!routing.homes.empty());
  if (routing.routes.unread != old.routes.unread) {
    AddGuids(routing.routes.unread, head.mutable_unread()->mutable_guids());
  }
  if (routing.order != old.order) AddGuids(routing.order, head.mutable_order()->mutable_guids());
  if (routing.home_order != old.home_order) {
    AddGuids(routing.home_order, head.mutable_home_order()->mutable_guids());
  }

  if (!std::ranges::equal(to.fabric.managers(), from.fabric.managers())) {
    Head::Managers& managers = *head.mutable_managers();
    for (const SubnetManager& manager : to.fabric.managers()) {
      Manager& added = *managers.add_managers();
      added.set_port(Raw(manager.port));
      added.set_state(static_cast<Manager::State>(manager.state));
      added.set_priority(manager.priority);
    }
  }
  if (to.policy != from.policy) {
    Head::Policy& policy = *head.mutable_policy();
    for (const PortId link : to.policy.drained_links) ToProto(link, policy.add_drained_links());
    AddGuids(to.policy.drained_nodes, policy.mutable_drained_nodes());
    policy.set_frozen(to.policy.frozen);
  }
  if (to.holds != from.holds) {
    Head::Holds& holds = *head.mutable_holds();
    for (const Hold& hold : to.holds) {
      Head::Holds::Hold& added = *holds.add_holds();
      ToProto(hold.link, added.mutable_link());
      added.set_strikes(hold.strikes);
      added.set_held(hold.held);
    }
  }
  if (to.paths != from.paths) mapperd::ToProto(to.paths, head.mutable_path_rules());
  return head;
}

// A map with no fabric and no entries yet.
absl::StatusOr<Map> DecodeHead(const Map& from, const Head& head) {
  if (!v1::Mode_IsValid(head.mode()) || !Head::Fit_IsValid(head.fit())) {
    return Damaged("its mode or its fit is unknown");
  }
  Map map{.cluster = head.cluster(),
          .epoch = Epoch{head.epoch()},
          .mode = static_cast<Mode>(head.mode()),
          .changed_at = FromMs(head.changed_at_ms())};
  const Routing& old = from.routing;
  Routing& routing = map.routing;
  routing.fit = static_cast<Routing::Fit>(head.fit());
  routing.routes.unread = head.has_unread() ? GuidsIn(head.unread().guids()) : old.routes.unread;
  routing.order = head.has_order() ? GuidsIn(head.order().guids()) : old.order;
  routing.home_order = head.has_home_order() ? GuidsIn(head.home_order().guids()) : old.home_order;

  for (const v1::PortId& link : head.policy().drained_links()) {
    map.policy.drained_links.insert(FromProto(link));
  }
  for (const std::uint64_t node : head.policy().drained_nodes()) {
    map.policy.drained_nodes.insert(Guid{node});
  }
  map.policy.frozen = head.policy().frozen();
  if (!head.has_policy()) map.policy = from.policy;
  for (const Head::Holds::Hold& hold : head.holds().holds()) {
    map.holds.push_back({FromProto(hold.link()), hold.strikes(), hold.held()});
  }
  if (!head.has_holds()) map.holds = from.holds;
  map.paths = head.has_path_rules() ? mapperd::FromProto(head.path_rules()) : from.paths;
  return map;
}

absl::StatusOr<std::vector<SubnetManager>> DecodeManagers(const Fabric& from, const Head& head) {
  if (!head.has_managers()) return std::vector(from.managers().begin(), from.managers().end());
  std::vector<SubnetManager> managers;
  for (const Manager& manager : head.managers().managers()) {
    if (!Manager::State_IsValid(manager.state()) || manager.priority() > 0xff) {
      return Damaged("a subnet manager has an impossible state or priority");
    }
    managers.push_back({Guid{manager.port()}, static_cast<SubnetManager::State>(manager.state()),
                        static_cast<std::uint8_t>(manager.priority())});
  }
  return managers;
}

// All but the entries, which a decoder does not hold yet.
absl::Status Check(const Map& from, const Map& to, const NodeChanges& changes) {
  if (absl::Status nodes = CheckNodes(from.fabric, to.fabric, changes); !nodes.ok()) return nodes;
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
  return absl::OkStatus();
}

absl::Status Misaligned() { return Damaged("its routes are not aligned with its fabric"); }

bool IsAligned(const Map& map) {
  const Routes& routes = map.routing.routes;
  const std::vector<Column>& homes = map.routing.homes;
  const auto fits = [&](const Column& column) {
    return column && column->size() == routes.switches.size();
  };
  return std::ranges::equal(routes.switches, map.fabric.switches()) &&
         routes.destinations == DestinationsOf(map.fabric) &&
         routes.columns.size() == routes.destinations.size() &&
         (homes.empty() || homes.size() == routes.columns.size()) &&
         std::ranges::all_of(routes.columns, fits) && std::ranges::all_of(homes, fits);
}

struct Encoding {
  std::string body;
  NodeChanges changes;
  std::size_t head_size = 0;
  std::size_t columns_at = 0;
};

Encoding Encode(Content content, const Map& from, const Map& to) {
  Head head = EncodeHead(from, to);
  std::string body;
  NodeChanges changes = EncodeNodes(from.fabric, to.fabric, body);
  AddGuids(changes.removed, head.mutable_removed_nodes());
  head.set_node_changes(changes.changed.size());
  head.set_report_changes(changes.report_messages);
  if (content == Content::kMap) {  // Spares the copies of a string that grows by doubling.
    body.reserve(body.size() + kMaxMessageBytes + std::size_t{head.columns()} * (head.rows() + 16));
  }
  const std::size_t nodes_size = body.size();
  head.set_column_changes(EncodeColumns(from.routing, to.routing, body));
  std::string first;
  Append(head, first);
  body.insert(0, first);
  return {std::move(body), std::move(changes), first.size(), first.size() + nodes_size};
}

absl::StatusOr<Encoding> CheckAndEncode(Content content, const Map& from, const Map& to) {
  if (!IsAligned(to)) return Misaligned();
  Encoding encoding = Encode(content, from, to);
  if (encoding.head_size > kMaxMessageBytes) {
    return OverLimit(kMaxMessageBytes, "bytes in one message");
  }
  if (absl::Status sound = Check(from, to, encoding.changes); !sound.ok()) return sound;
  return encoding;
}

absl::StatusOr<std::string> CheckAndSeal(Content content, const Map& from, const Map& to) {
  const absl::StatusOr<Encoding> encoding = CheckAndEncode(content, from, to);
  if (!encoding.ok()) return encoding.status();
  return Seal(content, encoding->body);
}

absl::StatusOr<Map> Decode(const Map& from, absl::StatusOr<MessageReader> reader) {
  if (!reader.ok()) return reader.status();
  Head head;
  if (absl::Status read = reader->Next(head); !read.ok()) return read;
  if (head.base_epoch() != Raw(from.epoch)) {
    return absl::FailedPreconditionError(fmt::format(
        "the delta applies to epoch {}, not to epoch {}", head.base_epoch(), Raw(from.epoch)));
  }
  if (head.base_changed_at_ms() != ToMs(from.changed_at)) {
    return absl::FailedPreconditionError(
        fmt::format("the delta applies to another map of epoch {}", head.base_epoch()));
  }
  absl::StatusOr<Map> map = DecodeHead(from, head);
  if (!map.ok()) return map;

  NodeChanges changes{.removed = GuidsIn(head.removed_nodes())};
  auto nodes = DecodeNodes(from.fabric, head.node_changes(), *reader, changes);
  if (!nodes.ok()) return nodes.status();
  absl::Status reports = DecodeReports(from.fabric, head.report_changes(), *reader, *nodes);
  if (!reports.ok()) return reports;
  auto managers = DecodeManagers(from.fabric, head);
  if (!managers.ok()) return managers.status();
  map->fabric = Fabric(*std::move(nodes), *std::move(managers));

  // Counted before they are listed, since each port may stand for 128.
  std::size_t columns = 0;
  for (const EndPort& end : map->fabric.end_ports()) columns += end.row ? 1 << end.lmc : 0;
  if (columns > kMaxColumns) return OverLimit(kMaxColumns, "destinations");
  Routes& routes = map->routing.routes;
  routes.switches.assign(map->fabric.switches().begin(), map->fabric.switches().end());
  routes.destinations = DestinationsOf(map->fabric);
  if (absl::Status sound = Check(from, *map, changes); !sound.ok()) return sound;
  if (head.rows() != routes.switches.size() || head.columns() != columns) return Misaligned();

  absl::Status entries =
      DecodeColumns(from.routing, head.column_changes(), head.has_homes(), *reader, map->routing);
  if (!entries.ok()) return entries;
  return map;
}

}  // namespace
}  // namespace codec

using codec::Content;
using codec::MessageReader;

std::string EncodeMap(const Map& map) {
  return Seal(Content::kMap, codec::Encode(Content::kMap, {}, map).body);
}

absl::StatusOr<Map> DecodeMap(std::string_view bytes) {
  return codec::Decode({}, MessageReader::Open(Content::kMap, bytes));
}

bool IsSavedMap(std::string_view bytes) {
  return !bytes.empty() && codec::kMagic.starts_with(bytes.substr(0, codec::kMagic.size()));
}

std::string EncodeDelta(const Map& from, const Map& to) {
  return Seal(Content::kDelta, codec::Encode(Content::kDelta, from, to).body);
}

absl::StatusOr<Map> ApplyDelta(const Map& from, std::string_view bytes) {
  return codec::Decode(from, MessageReader::Open(Content::kDelta, bytes));
}

absl::StatusOr<std::string> CheckAndEncodeMap(const Map& map) {
  return codec::CheckAndSeal(Content::kMap, {}, map);
}

absl::StatusOr<std::string> CheckAndEncodeDelta(const Map& from, const Map& to) {
  return codec::CheckAndSeal(Content::kDelta, from, to);
}

absl::StatusOr<BareDelta> CheckAndEncodeBareDelta(const Map& from, const Map& to) {
  const absl::StatusOr<codec::Encoding> encoding = codec::CheckAndEncode(Content::kDelta, from, to);
  if (!encoding.ok()) return encoding.status();
  return BareDelta{encoding->body.substr(0, encoding->columns_at),
                   encoding->body.substr(encoding->columns_at)};
}

absl::StatusOr<Map> ApplyBareDelta(const Map& from, std::string_view nodes,
                                   std::string_view columns) {
  return codec::Decode(from, MessageReader::Bare(std::string(nodes).append(columns)));
}

}  // namespace mapperd
