#include "tools/sim/model/node_agent.h"

#include <endian.h>

#include <algorithm>

#include "tools/sim/model/fields.h"

namespace mapperd::test {
namespace {

// As in listings of real ports: 2.1 s and 268 ms.
constexpr int kSwitchRespTimeValue = 19;
constexpr int kAdapterRespTimeValue = 16;
constexpr std::uint8_t kRefusesGets = 2;  // The least protection level that does.
constexpr std::uint64_t kMaxCounter = 0xffff;

// The writable fields of PortInfo that ibsim forgets, apart from those with rules of their own.
constexpr std::array kForgottenFields = {
    port_info::kMKeyLeasePeriod, port_info::kNeighborMtu,    port_info::kMasterSmSl,
    port_info::kVlHighLimit,     port_info::kVlStallCount,   port_info::kEnforcementAndFilters,
    port_info::kSubnetTimeout,   port_info::kErrorThresholds};

// A Set with every bit of `enabled` enables all that is supported, and zero changes nothing.
struct LinkOption {
  BitField enabled;
  BitField supported;
};
constexpr std::array<LinkOption, 3> kLinkOptions = {
    {{port_info::kWidthEnabled, port_info::kWidthSupported},
     {port_info::kSpeedEnabled, port_info::kSpeedSupported},
     {port_info::kExtendedSpeedEnabled, port_info::kExtendedSpeedSupported}}};

bool IbsimKnows(std::uint16_t attribute) {
  // NodeDescription to SwitchInfo, GUIDInfo to the LFT, the MFT, and the vendor's PortInfo.
  return (attribute >= 0x10 && attribute <= kSwitchInfoAttribute) ||
         (attribute >= 0x14 && attribute <= kLftAttribute) || attribute == kMftAttribute ||
         attribute == 0xff90;
}

bool IsAboutCounters(const Packet& packet) {
  return packet.management_class() == kPerformanceClass &&
         packet.attribute() == port_counters::kAttribute;
}

PortNum SelectedPort(const Packet& packet) {
  return static_cast<PortNum>(ReadField(packet.data(), port_counters::kPortSelect));
}

}  // namespace

bool Happens(int percent, std::mt19937& random) {
  return percent > 0 && static_cast<int>(random() % 100) < percent;
}

void NodeAgent::SetMKey(PortNum port, std::uint64_t key) {
  ports_[port].m_key = key;
  ports_[port].protection = key == 0 ? 0 : kRefusesGets;
}

void NodeAgent::ResetPorts() {
  ports_.clear();
  multicast_top_.reset();
}

const NodeAgent::PortMemory& NodeAgent::MemoryOf(PortNum port) const {
  static const PortMemory kUntouched{};
  const auto found = ports_.find(port);
  return found == ports_.end() ? kUntouched : found->second;
}

PortNum NodeAgent::PortAskedFor(const Packet& request, PortNum entry) const {
  const auto named = static_cast<PortNum>(request.modifier());
  return is_switch_ || named != PortNum{0} ? named : entry;
}

bool NodeAgent::ViolatesKey(const Packet& request, PortNum entry) {
  const PortMemory& port = MemoryOf(EndPort(entry));
  if (port.m_key == 0 || port.m_key == request.m_key()) return false;
  if (request.method() == kGetMethod && port.protection < kRefusesGets) return false;
  ++ports_[EndPort(entry)].key_violations;
  return true;
}

std::optional<Verdict> NodeAgent::TakeFault(const Packet& request, Program program) {
  for (RequestFault& fault : faults_) {
    const bool matches = (fault.attribute == 0 || fault.attribute == request.attribute()) &&
                         (fault.method == Method::kAny || Raw(fault.method) == request.method()) &&
                         (fault.program == Program::kAll || fault.program == program);
    if (!matches || fault.count == 0) continue;
    if (fault.skip > 0) {
      --fault.skip;
      continue;
    }
    --fault.count;
    switch (fault.effect) {
      case RequestFault::Effect::kLoseRequest:
        return Verdict{Verdict::Action::kLose};
      case RequestFault::Effect::kLoseAnswer:
        return Verdict{Verdict::Action::kExecuteSilent};
      case RequestFault::Effect::kRefuse:
        return Verdict{Verdict::Action::kAnswer, fault.status};
    }
  }
  return std::nullopt;
}

Verdict NodeAgent::Judge(const Packet& request, PortNum entry, Program program,
                         std::mt19937& random) {
  using enum Verdict::Action;
  if (program != Program::kInstrument) {
    if (request.IsSmp() && ViolatesKey(request, entry)) return {kKeyViolation};
    if (Happens(settings_.busy_percent, random)) return {kAnswer, kBusyStatus};
    if (request.IsSmp()) {
      if (const std::optional<Verdict> fault = TakeFault(request, program)) return *fault;
    }
  }
  if (!request.IsSmp()) return {kExecute};
  const bool is_get = request.method() == kGetMethod;
  if (request.attribute() == kAdaptiveRoutingAttribute && is_switch_ && is_get) return {kAnswer};
  if (!IbsimKnows(request.attribute())) return {kAnswer, kUnsupportedStatus};
  if (request.attribute() == kLftAttribute && !is_get &&
      adaptive_routing_ == AdaptiveRouting::kOnNoFallback) {
    return {kAnswer, kInvalidValueStatus};
  }
  return {kExecute};
}

Packet NodeAgent::ForIbsim(Packet request, PortNum entry) const {
  if (!request.IsSmp() || request.attribute() != kPortInfoAttribute) return request;
  // A Set repeats what Complete reported as enabled. ibsim would take that for a change of rate.
  const PortMemory& port = MemoryOf(PortAskedFor(request, entry));
  for (std::size_t i = 0; i < kLinkOptions.size(); ++i) {
    const auto [enabled, supported] = kLinkOptions[i];
    if (port.enables_all[i] &&
        ReadField(request.data(), enabled) == ReadField(request.data(), supported)) {
      WriteField(request.data(), enabled, 0);
    }
  }
  return request;
}

void NodeAgent::Remember(const Packet& set, PortNum entry) {
  if (IsAboutCounters(set) && ReadField(set.data(), port_counters::kSelectVl15Dropped) != 0) {
    ports_[SelectedPort(set)].vl15_dropped = 0;
  }
  if (!set.IsSmp()) return;
  if (set.attribute() == kPortInfoAttribute) {
    RememberPortInfo(set.data(), PortAskedFor(set, entry));
  } else if (set.attribute() == kSwitchInfoAttribute) {
    multicast_top_ = ReadField(set.data(), switch_info::kMulticastFdbTop);
  } else if (set.attribute() == kLftAttribute && adaptive_routing_ == AdaptiveRouting::kOn) {
    adaptive_routing_ = AdaptiveRouting::kOff;
  }
}

void NodeAgent::RememberPortInfo(std::span<const std::uint8_t> data, PortNum port) {
  PortMemory& memory = ports_[port];
  std::ranges::copy(data, memory.written.emplace().begin());
  if (port == EndPort(port)) {
    memory.m_key = ReadField(data, port_info::kMKey);
    memory.protection = ReadField(data, port_info::kMKeyProtectBits);
  }
  if (const auto state = ReadField(data, port_info::kLinkDownDefaultState); state != 0) {
    memory.link_down_default = state;
  }
  for (std::size_t i = 0; i < kLinkOptions.size(); ++i) {
    const auto [enabled, supported] = kLinkOptions[i];
    const std::uint64_t wanted = ReadField(data, enabled);
    if (wanted == 0 || wanted == ReadField(data, supported)) continue;
    memory.enables_all[i] = wanted == (1U << enabled.length) - 1;
  }
}

void NodeAgent::Complete(const Packet& request, PortNum entry, Packet& answer) const {
  if (answer.status() != 0) return;
  const std::span<std::uint8_t> data = answer.data();
  if (IsAboutCounters(request)) {
    const std::uint64_t dropped =
        ReadField(data, port_counters::kVl15Dropped) + MemoryOf(SelectedPort(request)).vl15_dropped;
    WriteField(data, port_counters::kVl15Dropped, std::min(dropped, kMaxCounter));
  }
  if (!request.IsSmp()) return;
  if (request.attribute() == kPortInfoAttribute) {
    CompletePortInfo(request, PortAskedFor(request, entry), data);
    return;
  }
  if (request.attribute() == kSwitchInfoAttribute && multicast_top_) {
    WriteField(data, switch_info::kMulticastFdbTop, *multicast_top_);
  }
  if (request.attribute() == kAdaptiveRoutingAttribute) {
    WriteField(data, adaptive_routing_info::kEnabled, adaptive_routing_ != AdaptiveRouting::kOff);
    WriteField(data, adaptive_routing_info::kNoFallback,
               adaptive_routing_ == AdaptiveRouting::kOnNoFallback);
  }
  Rewrite(request.attribute(), entry, data);
}

void NodeAgent::CompletePortInfo(const Packet& request, PortNum port,
                                 std::span<std::uint8_t> data) const {
  const PortMemory& memory = MemoryOf(port);
  if (memory.written) {
    for (const BitField field : kForgottenFields) {
      WriteField(data, field, ReadField(*memory.written, field));
    }
  }
  if (memory.link_down_default != 0) {
    WriteField(data, port_info::kLinkDownDefaultState, memory.link_down_default);
  }
  if (port == EndPort(port)) {
    const bool hides_key = memory.protection == 1 && request.m_key() != memory.m_key;
    WriteField(data, port_info::kMKey, hides_key ? 0 : memory.m_key);
    WriteField(data, port_info::kMKeyProtectBits, memory.protection);
    WriteField(data, port_info::kMKeyViolations, std::min(memory.key_violations, kMaxCounter));
    WriteField(data, port_info::kRespTimeValue,
               is_switch_ ? kSwitchRespTimeValue : kAdapterRespTimeValue);
  }
  Rewrite(kPortInfoAttribute, port, data);

  // A rewrite must not hide a lower MTU that a subnet manager set, or it would set it for ever.
  if (memory.written) {
    WriteField(data, port_info::kNeighborMtu,
               std::min(ReadField(data, port_info::kNeighborMtu),
                        ReadField(*memory.written, port_info::kNeighborMtu)));
  }
  for (std::size_t i = 0; i < kLinkOptions.size(); ++i) {
    const auto [enabled, supported] = kLinkOptions[i];
    if (memory.enables_all[i]) WriteField(data, enabled, ReadField(data, supported));
  }
  if (settings_.hides_extended_speeds &&
      (request.modifier() & port_info::kSmSupportsExtendedSpeeds) == 0) {
    for (const BitField field : {port_info::kExtendedSpeedActive, port_info::kExtendedSpeedEnabled,
                                 port_info::kExtendedSpeedSupported}) {
      WriteField(data, field, 0);
    }
  }
}

void NodeAgent::Rewrite(std::uint16_t attribute, PortNum port, std::span<std::uint8_t> data) const {
  for (const AnswerRewrite& rewrite :
       std::span(settings_.rewrites).first(settings_.rewrite_count)) {
    if (rewrite.attribute != attribute || rewrite.port.value_or(Raw(port)) != Raw(port)) continue;
    const BitField field{rewrite.offset, rewrite.length};
    WriteField(data, field, rewrite.value | (rewrite.sets_bits_only ? ReadField(data, field) : 0));
  }
}

std::optional<Packet> NodeAgent::Trap(int number, PortNum port) const {
  constexpr std::uint16_t kNoticeAttribute = 0x02;
  constexpr int kLinkStateChange = 128;
  constexpr std::uint32_t kUrgentFromSwitch = 0x81000002;
  constexpr std::uint32_t kInformationFromAdapter = 0x84000001;
  // The fields of a generic Notice.
  constexpr BitField kKindAndProducer{0, 32};
  constexpr BitField kTrapNumber{32, 16};
  constexpr BitField kIssuerLid{48, 16};
  constexpr BitField kChangedLid{80, 16};
  constexpr BitField kErringLid{96, 16};  // Trap 144 has its LID here too.
  constexpr BitField kErringPort{112, 8};

  const auto& written = MemoryOf(EndPort(port)).written;
  if (!written) return std::nullopt;
  const std::uint16_t lid = ReadField(*written, port_info::kLid);
  Packet trap{.to_lid = htobe16(ReadField(*written, port_info::kMasterSmLid)),
              .from_lid = htobe16(lid),
              .length = htobe64(sizeof(Packet::mad)),
              .mad = {1, kLidRoutedClass, 1, kTrapMethod}};
  WriteField(trap.mad, Packet::kAttribute, kNoticeAttribute);
  WriteField(trap.data(), kKindAndProducer,
             is_switch_ ? kUrgentFromSwitch : kInformationFromAdapter);
  WriteField(trap.data(), kTrapNumber, number);
  WriteField(trap.data(), kIssuerLid, lid);
  WriteField(trap.data(), number == kLinkStateChange ? kChangedLid : kErringLid, lid);
  if (is_switch_ && number != kLinkStateChange) WriteField(trap.data(), kErringPort, Raw(port));
  return trap;
}

}  // namespace mapperd::test
