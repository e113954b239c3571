#include "common/codec/rules_codec.h"

#include "proto/map.pb.h"

namespace mapperd {
namespace {

constexpr std::uint32_t kMaxPacketLife = 63;
constexpr std::uint32_t kMaxServiceLevel = 15;

}  // namespace

void ToProto(const KnownRules& known, v1::PathRules* message) {
  message->Clear();
  if (!known.rules) return;
  const PathRules& rules = *known.rules;
  message->set_manager(Raw(rules.manager));
  message->set_subnet_prefix(rules.subnet_prefix);
  message->set_packet_life(rules.packet_life);
  message->set_is_tailored(rules.is_tailored);
  for (const auto& [key, level] : rules.service_levels) {
    v1::PathRules::Partition& partition = *message->add_partitions();
    partition.set_pkey(Raw(key));
    partition.set_service_level(level);
  }
  for (const auto& [keys, ports] : rules.members) {
    v1::PathRules::Members& members = *message->add_members();
    for (const PKey key : keys) members.add_pkeys(Raw(key));
    for (const Guid port : ports) members.add_ports(Raw(port));
  }
}

KnownRules FromProto(const v1::PathRules& message) {
  if (message.manager() == 0 || message.packet_life() > kMaxPacketLife) return {};
  PathRules rules{.manager = Guid{message.manager()},
                  .subnet_prefix = message.subnet_prefix(),
                  .packet_life = static_cast<std::uint8_t>(message.packet_life()),
                  .is_tailored = message.is_tailored()};
  for (const v1::PathRules::Partition& partition : message.partitions()) {
    if (partition.service_level() > kMaxServiceLevel) return {};
    rules.service_levels[static_cast<PKey>(partition.pkey())] = partition.service_level();
  }
  for (const v1::PathRules::Members& members : message.members()) {
    std::vector<PKey> keys;
    for (const std::uint32_t key : members.pkeys()) keys.push_back(static_cast<PKey>(key));
    std::vector<Guid>& ports = rules.members[keys];
    for (const std::uint64_t port : members.ports()) ports.push_back(Guid{port});
  }
  for (auto& [keys, ports] : rules.members) std::ranges::sort(ports);
  return {std::make_shared<const PathRules>(std::move(rules))};
}

}  // namespace mapperd
