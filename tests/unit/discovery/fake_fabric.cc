#include "tests/unit/discovery/fake_fabric.h"

#include <endian.h>
#include <gtest/gtest.h>
#include <infiniband/mad.h>
#include <infiniband/umad_sm.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "core/fabric/pruning.h"

namespace mapperd::test {
namespace {

void Set(Payload& payload, MAD_FIELDS field, std::uint32_t value) {
  mad_set_field(payload.data(), 0, field, value);
}

Payload PortInfoOf(const FakeFabric& fake, const Node& node, PortNum number) {
  const Fabric& fabric = fake.fabric;
  // LinkSpeedActive and LinkSpeedExtActive of each Speed, starting with codes not yet assigned.
  constexpr std::array<std::pair<int, int>, 9> kSpeeds = {
      {{4, 3}, {1, 0}, {2, 0}, {4, 0}, {4, 0}, {4, 1}, {4, 2}, {4, 4}, {4, 8}}};
  const std::map<int, int> widths = {{0, 0}, {1, 1}, {2, 16}, {4, 2}, {8, 4}, {12, 8}};
  const Port& port = node.port(number);
  Payload payload{};
  Set(payload, IB_PORT_STATE_F, Raw(port.state) + 1);
  Set(payload, IB_PORT_LINK_WIDTH_ACTIVE_F, widths.at(port.lanes));
  Set(payload, IB_PORT_LINK_SPEED_ACTIVE_F, kSpeeds[Raw(port.speed)].first);
  Set(payload, IB_PORT_LINK_SPEED_EXT_ACTIVE_F, kSpeeds[Raw(port.speed)].second);
  for (const MAD_FIELDS field : {IB_PORT_NEIGHBOR_MTU_F, IB_PORT_MTU_CAP_F}) {
    Set(payload, field, std::bit_width(port.mtu / 256U));
  }
  if (node.IsSwitch() && number != PortNum{0}) return payload;
  const bool is_sm = std::ranges::count(fabric.managers(), port.guid, &SubnetManager::port) > 0;
  Set(payload, IB_PORT_CAPMASK_F, 0x4000 | (is_sm ? 2 : 0));
  Set(payload, IB_PORT_LID_F, port.lid == Lid{} ? 0xffff : Raw(port.lid));
  Set(payload, IB_PORT_LMC_F, port.lmc);
  Set(payload, IB_PORT_RESP_TIME_VAL_F, fake.response_time_value);
  for (const SubnetManager& manager : fabric.managers()) {
    const EndPort* end = fabric.FindEndPort(manager.port);
    if (end != nullptr && manager.state == SubnetManager::State::kMaster) {
      Set(payload, IB_PORT_SMLID_F, Raw(end->lid));
    }
  }
  return payload;
}

class FakeTransport final : public MadTransport {
 public:
  explicit FakeTransport(FakeFabric& fake)
      : fake_(fake), guid_(fake.fabric.Find(fake.origin)->guid) {}

  Guid port_guid() const override { return guid_; }
  std::string name() const override { return "fake0 port 1"; }
  Clock::time_point Now() const override { return fake_.now; }

  absl::Status Send(const Datagram& datagram, const MadAddress& to,
                    std::chrono::milliseconds timeout) override {
    auto smp = std::bit_cast<umad_smp>(datagram);
    if (smp.mgmt_class != UMAD_CLASS_SUBN_DIRECTED_ROUTE) return fake_.send_by_lid(datagram, to);
    EXPECT_EQ(smp.method, UMAD_METHOD_GET);
    const std::uint32_t modifier = be32toh(smp.attr_mod);
    const Probe probe{static_cast<Attribute>(be16toh(smp.attr_id)),
                      modifier & ~kAsksForExtendedSpeeds,
                      Follow(std::span(smp.initial_path).subspan(1, smp.hop_cnt)),
                      (modifier & kAsksForExtendedSpeeds) != 0};
    fake_.probes.push_back(probe);
    smp.tid |= htobe64(std::uint64_t{7} << 32);  // As the kernel marks an agent's requests.
    const Guid node = probe.reached ? probe.reached->node : Guid{};
    const Clock::time_point timed_out_at = fake_.now + timeout;
    const ReceivedMad loss_report{std::bit_cast<Datagram>(smp), true};
    const Clock::time_point answered_at = Answer(probe, smp);
    if (answered_at > timed_out_at) {
      answers_.emplace(timed_out_at, loss_report);
    } else {
      for (int copy = 0; copy < fake_.copies; ++copy) {
        answers_.emplace(answered_at + copy * FakeFabric::kRoundTrip,
                         ReceivedMad{std::bit_cast<Datagram>(smp)});
      }
    }
    CountUnanswered(node, std::min(answered_at, timed_out_at));
    return fake_.port_failure;
  }

  absl::StatusOr<std::optional<ReceivedMad>> Receive(Clock::duration wait) override {
    if (!fake_.inbox.empty()) {
      const ReceivedMad received = fake_.inbox.front();
      fake_.inbox.pop_front();
      return received;
    }
    if (answers_.empty() || answers_.begin()->first > fake_.now + wait) {
      fake_.now += wait;
      return std::nullopt;
    }
    const auto answer = answers_.extract(answers_.begin());
    fake_.now = std::max(fake_.now, answer.key());
    return answer.mapped();
  }

 private:
  // Turns `smp` into its answer, and returns when that arrives.
  Clock::time_point Answer(const Probe& probe, umad_smp& smp) {
    if (!probe.reached || fake_.hung.contains(probe.reached->node)) return kNever;
    const Guid node = probe.reached->node;
    const auto own_key = fake_.own_m_keys.find(node);
    if (be64toh(smp.mkey) != (own_key == fake_.own_m_keys.end() ? fake_.m_key : own_key->second)) {
      return kNever;
    }
    std::optional<Payload> payload = Read(probe);
    if (payload && fake_.tamper && !fake_.tamper(probe, *payload)) return kNever;
    const int status = fake_.now < fake_.busy_until[node] ? UMAD_STATUS_BUSY
                       : payload                          ? UMAD_STATUS_SUCCESS
                                                          : UMAD_STATUS_ATTR_NOT_SUPPORTED;
    smp.method = UMAD_METHOD_GET_RESP;
    smp.status = htobe16(UMAD_SMP_DIRECTION | status);
    std::ranges::copy(status == 0 ? *payload : Payload{}, smp.data);
    Clock::time_point& served_at = served_at_[node];
    served_at =
        std::max({served_at, fake_.now, fake_.stalled_until[node]}) + fake_.service_time[node];
    return served_at + FakeFabric::kRoundTrip + fake_.delay[node];
  }

  void CountUnanswered(Guid node, Clock::time_point ends_at) {
    unanswered_.erase(unanswered_.begin(), unanswered_.upper_bound(fake_.now));
    unanswered_.emplace(ends_at, node);
    fake_.most_unanswered = std::max(fake_.most_unanswered, unanswered_.size());
    std::size_t& most = fake_.most_unanswered_at[node];
    most = std::max<std::size_t>(most, std::ranges::count(std::views::values(unanswered_), node));
  }

  std::optional<PortId> Follow(std::span<const std::uint8_t> route) {
    PortId at = fake_.origin;
    for (const std::uint8_t& exit : route) {
      const PortId out{at.node, PortNum{exit}};
      const Port* port = fake_.fabric.Find(out);
      const bool passes = fake_.fabric.RowOf(at.node) || (&exit == route.data() && out == at);
      if (!passes || port == nullptr || !port->LinkIsUp()) return std::nullopt;
      at = *port->peer;
      for (const PortId end : {out, at}) {
        const auto loss = fake_.loss.find(end);
        if (loss != fake_.loss.end() && std::bernoulli_distribution(loss->second)(fake_.random)) {
          return std::nullopt;
        }
      }
    }
    return at;
  }

  // Empty if the node lacks the attribute.
  std::optional<Payload> Read(const Probe& probe) {
    const Node& node = *fake_.fabric.Find(probe.reached->node);
    const Port& end = node.port(node.IsSwitch() ? PortNum{0} : probe.reached->port);
    const std::vector<PortNum>& table = fake_.tables[node.guid];
    Payload payload{};
    switch (probe.attribute) {
      case Attribute::kNodeDescription:
        std::ranges::copy(node.description, payload.begin());
        return payload;
      case Attribute::kNodeInfo: {
        const auto pose = fake_.poses_as.find(node.guid);
        const Guid guid = pose == fake_.poses_as.end() ? node.guid : pose->second;
        Set(payload, IB_NODE_TYPE_F, Raw(node.kind) + 1);
        Set(payload, IB_NODE_NPORTS_F, node.ports.size() - 1);
        Set(payload, IB_NODE_LOCAL_PORT_F, Raw(probe.reached->port));
        Set(payload, IB_NODE_VENDORID_F, node.vendor_id);
        Set(payload, IB_NODE_DEVID_F, node.device_id);
        mad_set_field64(payload.data(), 0, IB_NODE_GUID_F, Raw(guid));
        mad_set_field64(payload.data(), 0, IB_NODE_PORT_GUID_F, Raw(end.guid));
        mad_set_field64(payload.data(), 0, IB_NODE_SYSTEM_GUID_F, Raw(node.system_image));
        return payload;
      }
      case Attribute::kSwitchInfo:
        Set(payload, IB_SW_LINEAR_FDB_TOP_F, std::max<std::size_t>(table.size(), 1) - 1);
        Set(payload, IB_SW_STATE_CHANGE_F, fake_.port_state_change.contains(node.guid));
        Set(payload, IB_SW_ENHANCED_PORT0_F, node.enhanced_port0);
        return payload;
      case Attribute::kPortInfo:
        if (probe.modifier >= node.ports.size()) return std::nullopt;
        return PortInfoOf(fake_, node,
                          probe.modifier == 0 && !node.IsSwitch()
                              ? probe.reached->port
                              : static_cast<PortNum>(probe.modifier));
      case Attribute::kPartitionTable:
        for (std::size_t i = 0; i < fake_.partition_keys.size(); ++i) {
          payload[2 * i] = fake_.partition_keys[i] >> 8;
          payload[2 * i + 1] = fake_.partition_keys[i] & 0xff;
        }
        return payload;
      case Attribute::kLinearForwardingTable:
        for (std::size_t i = 0, lid = probe.modifier * payload.size(); i < payload.size(); ++i) {
          payload[i] = Raw(lid + i < table.size() ? table[lid + i] : kNoRoute);
        }
        return payload;
      case Attribute::kSmInfo:
        for (const SubnetManager& manager : fake_.fabric.managers()) {
          if (manager.port != end.guid) continue;
          Set(payload, IB_SMINFO_STATE_F, Raw(manager.state));
          Set(payload, IB_SMINFO_PRIO_F, manager.priority);
          return payload;
        }
        return std::nullopt;
      case Attribute::kSlToVlTable:
        return std::nullopt;
      case Attribute::kMellanoxAdaptiveRouting:
        if (fake_.lacks_adaptive.contains(node.guid)) return std::nullopt;
        payload[3] = node.adaptive ? 0x0f : 0x0e;  // Three more bits say what it is able to do.
        return payload;
      case Attribute::kMellanoxPortInfo:
        Set(payload, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F,
            node.ports.at(probe.modifier).speed == Speed::kFdr10);
        return payload;
    }
    return std::nullopt;
  }

  FakeFabric& fake_;
  Guid guid_;
  std::multimap<Clock::time_point, ReceivedMad> answers_;
  std::multimap<Clock::time_point, Guid> unanswered_;  // By when each is answered or times out.
  std::map<Guid, Clock::time_point> served_at_;        // When each node's queue will be empty.
};

}  // namespace

FakeFabric::FakeFabric(Fabric initial)
    : fabric(std::move(initial)),
      origin(std::ranges::find(fabric.end_ports(), EndPort::Role::kHost, &EndPort::role)->id) {}

Prober FakeFabric::NewProber(const ProbeOptions& options, Interrupted has_urgent_work) {
  return {std::make_unique<FakeTransport>(*this), options, std::move(has_urgent_work)};
}

Fabric FakeFabric::Truth() const {
  const Fabric reachable = ReachableFrom(fabric, fabric.Find(origin)->guid);
  std::vector<Node> nodes(reachable.nodes().begin(), reachable.nodes().end());
  for (Node& node : nodes) {
    for (mapperd::Port& port : std::span(node.ports).subspan(1)) {
      if (!port.peer) port = {};
    }
  }
  return Fabric(std::move(nodes), {reachable.managers().begin(), reachable.managers().end()});
}

Guid FakeFabric::Named(std::string_view description) const {
  for (const Node& node : fabric.nodes()) {
    if (node.description.starts_with(description)) return node.guid;
  }
  throw std::out_of_range(std::string(description));
}

PortId FakeFabric::Port(std::string_view description, int number) const {
  return {Named(description), static_cast<PortNum>(number)};
}

void FakeFabric::Edit(Guid node, const std::function<void(Node&)>& change) {
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  change(*std::ranges::find(nodes, node, &Node::guid));
  fabric = Fabric(std::move(nodes), {fabric.managers().begin(), fabric.managers().end()});
}

void FakeFabric::SetManagers(std::vector<SubnetManager> managers) {
  fabric = Fabric({fabric.nodes().begin(), fabric.nodes().end()}, std::move(managers));
}

void FakeFabric::Unplug(PortId port) {
  const std::optional<PortId> peer = fabric.Find(port)->peer;
  if (!peer) return;
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  for (const PortId end : {port, *peer}) {
    mapperd::Port& entry = std::ranges::find(nodes, end.node, &Node::guid)->port(end.port);
    entry = {.guid = entry.guid, .lid = entry.lid, .lmc = entry.lmc};
    port_state_change.insert(end.node);
  }
  fabric = Fabric(std::move(nodes), {fabric.managers().begin(), fabric.managers().end()});
}

void FakeFabric::UnplugAll(Guid node) {
  for (std::size_t number = 1; number < fabric.Find(node)->ports.size(); ++number) {
    Unplug({node, static_cast<PortNum>(number)});
  }
}

void FakeFabric::Plug(PortId a, PortId b, PortState state) {
  std::vector<Node> nodes(fabric.nodes().begin(), fabric.nodes().end());
  for (const auto& [end, peer] : {std::pair(a, b), std::pair(b, a)}) {
    Node& node = *std::ranges::find(nodes, end.node, &Node::guid);
    mapperd::Port& entry = node.port(end.port);
    if (!node.IsSwitch()) entry.guid = Guid{Raw(end.node) + Raw(end.port)};
    entry = {.guid = entry.guid,
             .lid = entry.lid,
             .lmc = entry.lmc,
             .state = state,
             .lanes = 4,
             .speed = Speed::kHdr,
             .mtu = 4096,
             .peer = peer};
    port_state_change.insert(end.node);
  }
  fabric = Fabric(std::move(nodes), {fabric.managers().begin(), fabric.managers().end()});
}

}  // namespace mapperd::test
