#include "mapperd/discovery/attribute_reader.h"

#include <utility>

namespace mapperd {

void SetLink(Port& port, const PortInfo& info) {
  if (info.state == PortState::kDown) return;
  port.state = info.state;
  port.lanes = info.lanes;
  port.speed = info.speed;
  port.mtu = info.mtu;
}

bool AttributeReader::IsNew(Guid node) const {
  const Node* known = editor_.base().Find(node);
  return known == nullptr || known->absent_since;
}

void AttributeReader::Get(PortId via, Guid node, Attribute attribute, std::uint32_t modifier,
                          std::function<void(const MadReply*)> done) {
  // Try harder for a new node: it has just answered, and has no earlier values to fall back on.
  const bool is_persistent = IsNew(node) && attribute != Attribute::kMellanoxPortInfo;
  sender_.Get({.to = via,
               .attribute = attribute,
               .modifier = modifier,
               .retry = is_persistent ? RetryPolicy::kPersistent : RetryPolicy::kNormal,
               // Read an adapter straight after its NodeInfo, before anyone can move its cable.
               .urgent = via.port != PortNum{0},
               .done = std::move(done)});
}

void AttributeReader::AfterPortZero(Guid node, std::function<void()> then) {
  PortZero& zero = port_zeros_[node];
  if (zero.fields) return then();
  zero.waiting.push_back(std::move(then));
  if (zero.waiting.size() > 1) return;
  const PortId self{node, PortNum{0}};
  Get(self, node, Attribute::kPortInfo, 0, [this, self, &zero](const MadReply* reply) {
    // The default is safe: a speed field that a switch does not support is reserved, and reads as
    // zero.
    zero.fields = reply != nullptr ? DecodeSpeedFields(reply->payload) : SpeedFields{};
    if (reply != nullptr) {
      zero.info = DecodePortInfo(reply->payload, *zero.fields);
      Port& port = editor_.Edit(self);
      port.lid = zero.info->lid;
      port.lmc = zero.info->lmc;
      port.mtu = zero.info->mtu_capacity;
    }
    for (const auto& waiter : std::exchange(zero.waiting, {})) waiter();
  });
}

void AttributeReader::Forget(Guid node) {
  if (PortZero& zero = port_zeros_[node]; zero.fields) zero = {};
}

void AttributeReader::ReadPort(PortId via, PortId port, PortCallback done) {
  if (!editor_.Find(port.node)->IsSwitch()) return ReadLink(via, port, {}, std::move(done));
  AfterPortZero(port.node, [this, via, port, done = std::move(done)] {
    ReadLink(via, port, port_zeros_[port.node].fields, done);
  });
}

void AttributeReader::ReadLink(PortId via, PortId port, std::optional<SpeedFields> fields,
                               PortCallback done) {
  auto decode = [this, via, port, fields, done = std::move(done)](const MadReply* reply) {
    if (reply == nullptr) return done(nullptr);
    const SpeedFields valid = fields ? *fields : DecodeSpeedFields(reply->payload);
    PortInfo info = DecodePortInfo(reply->payload, valid);
    // An adapter has only now said that it has extended speeds, and may have left its own out.
    if (!fields && valid.extended && info.state != PortState::kDown && info.speed < Speed::kFdr) {
      return ReadLink(via, port, valid, done);
    }
    if (info.state == PortState::kDown || info.speed != Speed::kQdr ||
        !MayRunFdr10(*editor_.Find(port.node))) {
      return done(&info);
    }
    Get(via, port.node, Attribute::kMellanoxPortInfo, Raw(port.port),
        [this, port, info, done](const MadReply* extra) mutable {
          const Port* known = editor_.base().Find(port);
          const bool was_fdr10 = known != nullptr && known->speed == Speed::kFdr10;
          if (extra != nullptr ? DecodeIsFdr10(extra->payload) : was_fdr10) {
            info.speed = Speed::kFdr10;
          }
          done(&info);
        });
  };
  const std::uint32_t flags = fields && fields->extended ? kAsksForExtendedSpeeds : 0;
  Get(via, port.node, Attribute::kPortInfo, Raw(port.port) | flags, std::move(decode));
}

void AttributeReader::ReadAdapter(PortId via, PortId port, bool thorough) {
  ReadDescription(via, port.node);
  ReadPort(via, port, [this, via, port, thorough](const PortInfo* info) {
    if (info == nullptr || !editor_.Peer(port)) return;
    Port& entry = editor_.Edit(port);
    SetLink(entry, *info);
    entry.lid = info->lid;
    entry.lmc = info->lmc;
    entry.virtual_ports = info->virtual_ports;
    ReadManager(via, port, *info, thorough);
  });
}

void AttributeReader::ReadSwitch(Guid node, bool thorough) {
  const PortId self{node, PortNum{0}};
  AfterPortZero(node, [this, self, thorough] {
    if (const auto& info = port_zeros_[self.node].info) ReadManager(self, self, *info, thorough);
  });
  ReadDescription(self, node);
  Get(self, node, Attribute::kSwitchInfo, {}, [this, node](const MadReply* reply) {
    if (reply == nullptr) return;
    editor_.Edit(node).enhanced_port0 = DecodeSwitchInfo(reply->payload).enhanced_port0;
  });
  if ((thorough || IsNew(node)) && MayRouteAdaptively(*editor_.Find(node))) ReadAdaptive(node);
}

// A switch that lacks the attribute may refuse the query or ignore it. That means "not adaptive"
// only if the switch then answers a SwitchInfo query. Otherwise the route may be at fault, and
// "adaptive" is the safe guess until the next reading. A switch that is already marked adaptive
// gets eight times the attempts before the mark is removed.
void AttributeReader::ReadAdaptive(Guid node) {
  const PortId self{node, PortNum{0}};
  const auto on_switch_info = [this, node](const MadReply* other) {
    if (sender_.silent().contains(node) && !IsNew(node)) return;  // It keeps all its last values.
    Node& entry = editor_.Edit(node);
    entry.adaptive = other == nullptr;
    entry.rejects_lft_writes &= entry.adaptive;
  };
  sender_.Get(
      {.to = self,
       .attribute = Attribute::kMellanoxAdaptiveRouting,
       .retry = editor_.Find(node)->adaptive ? RetryPolicy::kPersistent : RetryPolicy::kNormal,
       .done = [this, self, on_switch_info](const MadReply* reply) {
         if (reply != nullptr) {
           Node& entry = editor_.Edit(self.node);
           entry.adaptive = DecodeIsAdaptive(reply->payload);
           entry.rejects_lft_writes = DecodeRejectsLftWrites(reply->payload);
         } else {
           sender_.Get({.to = self, .attribute = Attribute::kSwitchInfo, .done = on_switch_info});
         }
       }});
}

void AttributeReader::ReadDescription(PortId via, Guid node) {
  Get(via, node, Attribute::kNodeDescription, {}, [this, node](const MadReply* reply) {
    if (reply != nullptr) editor_.Edit(node).description = DecodeDescription(reply->payload);
  });
}

void AttributeReader::ReadManager(PortId via, PortId port, const PortInfo& info, bool thorough) {
  const Guid guid = editor_.Edit(port).guid;
  if (!info.runs_manager) {
    editor_.managers().erase(guid);
    return;
  }
  const bool is_new = editor_.managers().try_emplace(guid, SubnetManager{.port = guid}).second;
  if (!is_new && !thorough) return;
  sender_.Get({.to = via,
               .target = ManagerTarget(guid),
               .attribute = Attribute::kSmInfo,
               .done = [this, guid](const MadReply* reply) {
                 if (reply != nullptr)
                   editor_.managers()[guid] = DecodeSmInfo(reply->payload, guid);
               }});
}

}  // namespace mapperd
