// The model's own questions to ibsim. It keeps no copy of the cabling or of the tables: it learns
// where a way leads by sending a Get of NodeInfo along it.
#include <algorithm>

#include "tools/sim/model/fields.h"
#include "tools/sim/model/model.h"

namespace mapperd::test {
namespace {

// The two kinds of way differ in their first character.
std::string WayOf(const Packet& packet, int hops) {
  if (!packet.IsDirected()) return "L" + std::to_string(packet.to_lid);
  constexpr int kMaxHops = 63;
  const auto* path = &packet.mad[Packet::kPathStart];
  return "D" + std::string(path, path + std::min(hops, kMaxHops));
}

}  // namespace

std::optional<Packet> Model::Ask(ClientId client, const Packet& packet) {
  std::optional<Packet> answer;
  for (const Delivery& delivery : environment_.Execute(client, packet)) {
    if (delivery.packet.outcome != 0) continue;
    if (delivery.packet.IsResponse()) {
      answer = delivery.packet;
    } else {
      Receive(delivery);
    }
  }
  return answer;
}

std::optional<Packet> Model::BlankAnswer(ClientId client, const Packet& request,
                                         std::uint16_t status) {
  std::optional<Packet> answer = Ask(client, SmpAlong(request, kGetMethod, kNodeInfoAttribute));
  if (!answer) return std::nullopt;
  answer->mad[1] = request.management_class();
  WriteField(answer->mad, Packet::kAttribute, request.attribute());
  WriteField(answer->mad, Packet::kModifier, request.modifier());
  WriteField(answer->mad, Packet::kStatus, status);
  std::ranges::fill(answer->data(), 0);
  return answer;
}

std::optional<Model::Location> Model::Locate(ClientId client, const Packet& packet, int hops) {
  Location& known = clients_[client].ways[WayOf(packet, hops)];
  const std::uint64_t generation = cabling_ + (packet.IsDirected() ? 0 : addressing_);
  if (known.generation == generation) return known;

  Packet question = SmpAlong(packet, kGetMethod, kNodeInfoAttribute);
  if (packet.IsDirected()) question.mad[Packet::kHopCountByte] = hops;
  const std::optional<Packet> answer = Ask(client, question);
  if (!answer) return std::nullopt;
  ModelledNode& node = NodeWith(Guid{ReadField(answer->data(), node_info::kNodeGuid)});
  node.agent.set_is_switch(ReadField(answer->data(), node_info::kNodeType) ==
                           node_info::kSwitchType);
  known = {.node = &node,
           .entry = static_cast<PortNum>(ReadField(answer->data(), node_info::kLocalPort)),
           .senders_lid = answer->to_lid,
           .generation = generation};
  return known;
}

Model::ModelledNode* Model::LastKnownDestination(ClientId client, const Packet& packet) {
  return clients_[client].ways[WayOf(packet, packet.hop_count())].node;
}

bool Model::EraseTables(ClientId client, const Packet& along) {
  const std::optional<Packet> info = Ask(client, SmpAlong(along, kGetMethod, kSwitchInfoAttribute));
  if (!info) return false;
  const std::uint64_t top = ReadField(info->data(), switch_info::kLinearFdbTop);
  for (std::uint32_t block = 0; block <= top / kLidsPerBlock; ++block) {
    Packet blank = SmpAlong(along, kSetMethod, kLftAttribute, block);
    std::ranges::fill(blank.data(), 0xff);
    if (!Ask(client, blank)) return false;
  }
  // The MFT's first 32 groups, which are all that the tests use. One SMP covers 16 ports.
  constexpr int kPositionShift = 28;
  for (std::uint32_t position = 0; position < 4; ++position) {
    if (!Ask(client, SmpAlong(along, kSetMethod, kMftAttribute, position << kPositionShift))) {
      return false;
    }
  }
  ++addressing_;
  // Zeros leave PortStateChange as it is, and bring LinearFDBTop down.
  return Ask(client, SmpAlong(along, kSetMethod, kSwitchInfoAttribute)).has_value();
}

Model::ModelledNode& Model::NodeWith(Guid guid) {
  ModelledNode*& node = nodes_by_guid_[guid];
  if (node == nullptr) node = &nodes_.emplace_back(ModelledNode{.agent = NodeAgent(defaults_)});
  return *node;
}

}  // namespace mapperd::test
