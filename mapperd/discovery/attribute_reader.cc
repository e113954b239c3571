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

bool Reader::IsNew(Guid node) const {
  const Node* known = draft_.base().Find(node);
  return known == nullptr || known->absent_since;
}

void Reader::Ask(PortId via, Guid node, Attribute attribute, PortNum modifier,
                 std::function<void(const Answer*)> done) {
  // A new node has just answered, and has no earlier values to fall back on.
  const bool insist = IsNew(node) && attribute != Attribute::kMellanoxPortInfo;
  courier_.Ask({.to = via,
                .attribute = attribute,
                .modifier = Raw(modifier),
                .effort = insist ? Effort::kInsist : Effort::kNormal,
                // An adapter is read right after its NodeInfo, before any cable can be moved.
                .urgent = via.port != PortNum{0},
                .done = std::move(done)});
}

void Reader::AfterPortZero(Guid node, std::function<void()> then) {
  PortZero& zero = port_zeros_[node];
  if (zero.fields) return then();
  zero.waiting.push_back(std::move(then));
  if (std::exchange(zero.asked, true)) return;
  const PortId self{node, PortNum{0}};
  Ask(self, node, Attribute::kPortInfo, self.port, [this, self, &zero](const Answer* answer) {
    // A speed field that a switch does not support is reserved, and reads as zero.
    zero.fields = answer != nullptr ? DecodeSpeedFields(answer->payload) : SpeedFields{};
    if (answer != nullptr) {
      zero.info = DecodePortInfo(answer->payload, *zero.fields);
      Port& port = draft_.Edit(self);
      port.lid = zero.info->lid;
      port.lmc = zero.info->lmc;
      port.mtu = zero.info->mtu_capacity;
    }
    for (const auto& waiter : std::exchange(zero.waiting, {})) waiter();
  });
}

void Reader::Forget(Guid node) {
  if (PortZero& zero = port_zeros_[node]; zero.fields) zero = {};
}

void Reader::ReadPort(PortId via, PortId port, PortCallback done) {
  if (!draft_.Find(port.node)->IsSwitch()) return ReadLink(via, port, {}, std::move(done));
  AfterPortZero(port.node, [this, via, port, done = std::move(done)] {
    ReadLink(via, port, port_zeros_[port.node].fields, done);
  });
}

void Reader::ReadLink(PortId via, PortId port, std::optional<SpeedFields> fields,
                      PortCallback done) {
  auto decode = [this, via, port, fields, done = std::move(done)](const Answer* answer) {
    if (answer == nullptr) return done(nullptr);
    PortInfo info =
        DecodePortInfo(answer->payload, fields ? *fields : DecodeSpeedFields(answer->payload));
    if (info.state == PortState::kDown || info.speed != Speed::kQdr ||
        !MayRunFdr10(*draft_.Find(port.node))) {
      return done(&info);
    }
    Ask(via, port.node, Attribute::kMellanoxPortInfo, port.port,
        [this, port, info, done](const Answer* extra) mutable {
          const Port* known = draft_.base().Find(port);
          const bool was_fdr10 = known != nullptr && known->speed == Speed::kFdr10;
          if (extra != nullptr ? DecodeIsFdr10(extra->payload) : was_fdr10) {
            info.speed = Speed::kFdr10;
          }
          done(&info);
        });
  };
  Ask(via, port.node, Attribute::kPortInfo, port.port, std::move(decode));
}

void Reader::ReadAdapter(PortId via, PortId port, bool thorough) {
  ReadDescription(via, port.node);
  ReadPort(via, port, [this, via, port, thorough](const PortInfo* info) {
    if (info == nullptr || !draft_.Peer(port)) return;
    Port& entry = draft_.Edit(port);
    SetLink(entry, *info);
    entry.lid = info->lid;
    entry.lmc = info->lmc;
    ReadManager(via, port, *info, thorough);
  });
}

void Reader::ReadSwitch(Guid node, bool thorough) {
  const PortId self{node, PortNum{0}};
  AfterPortZero(node, [this, self, thorough] {
    if (const auto& info = port_zeros_[self.node].info) ReadManager(self, self, *info, thorough);
  });
  ReadDescription(self, node);
  Ask(self, node, Attribute::kSwitchInfo, {}, [this, node](const Answer* answer) {
    if (answer == nullptr) return;
    draft_.Edit(node).enhanced_port0 = DecodeSwitchInfo(answer->payload).enhanced_port0;
  });
  if ((thorough || IsNew(node)) && MayRouteAdaptively(*draft_.Find(node))) ReadAdaptive(node);
}

// A switch that lacks the attribute may refuse it or ignore it. Either counts as a no only if the
// switch answers another question next. Otherwise the way to it is in doubt, and yes is the safe
// guess until the next reading. A yes takes many more misses to be withdrawn.
void Reader::ReadAdaptive(Guid node) {
  const PortId self{node, PortNum{0}};
  const auto settle = [this, node](const Answer* other) {
    draft_.Edit(node).adaptive = other == nullptr;
  };
  courier_.Ask({.to = self,
                .attribute = Attribute::kMellanoxAdaptiveRouting,
                .effort = draft_.Find(node)->adaptive ? Effort::kInsist : Effort::kNormal,
                .done = [this, self, settle](const Answer* answer) {
                  if (answer != nullptr) {
                    draft_.Edit(self.node).adaptive = DecodeIsAdaptive(answer->payload);
                  } else {
                    courier_.Ask({.to = self, .attribute = Attribute::kSwitchInfo, .done = settle});
                  }
                }});
}

void Reader::ReadDescription(PortId via, Guid node) {
  Ask(via, node, Attribute::kNodeDescription, {}, [this, node](const Answer* answer) {
    if (answer != nullptr) draft_.Edit(node).description = DecodeDescription(answer->payload);
  });
}

void Reader::ReadManager(PortId via, PortId port, const PortInfo& info, bool thorough) {
  const Guid guid = draft_.Edit(port).guid;
  if (!info.runs_manager) {
    draft_.managers().erase(guid);
    return;
  }
  const bool is_new = draft_.managers().try_emplace(guid, SubnetManager{.port = guid}).second;
  if (!is_new && !thorough) return;
  courier_.Ask(
      {.to = via, .attribute = Attribute::kSmInfo, .done = [this, guid](const Answer* answer) {
         if (answer != nullptr) draft_.managers()[guid] = DecodeSmInfo(answer->payload, guid);
       }});
}

}  // namespace mapperd
