// The fields of the attributes that the model reads or writes. The offsets are those of the
// InfiniBand specification, volume 1, chapters 14.2.5 and 16.1.3.
#pragma once

#include "tools/sim/model/packet.h"

namespace mapperd::test {

namespace node_info {
inline constexpr BitField kNodeType{16, 8};
inline constexpr BitField kNodeGuid{96, 64};
inline constexpr BitField kDeviceId{240, 16};
inline constexpr BitField kLocalPort{288, 8};
inline constexpr std::uint64_t kSwitchType = 2;
}  // namespace node_info

namespace switch_info {
inline constexpr BitField kLinearFdbTop{48, 16};
inline constexpr BitField kMulticastFdbTop{144, 16};
}  // namespace switch_info

namespace port_info {
inline constexpr BitField kMKey{0, 64};
inline constexpr BitField kLid{128, 16};
inline constexpr BitField kMasterSmLid{144, 16};
inline constexpr BitField kCapabilityMask{160, 32};
inline constexpr BitField kMKeyLeasePeriod{208, 16};
inline constexpr BitField kWidthEnabled{232, 8};
inline constexpr BitField kWidthSupported{240, 8};
inline constexpr BitField kSpeedSupported{256, 4};
inline constexpr BitField kLinkDownDefaultState{268, 4};
inline constexpr BitField kMKeyProtectBits{272, 2};
inline constexpr BitField kSpeedEnabled{284, 4};
inline constexpr BitField kNeighborMtu{288, 4};
inline constexpr BitField kMasterSmSl{292, 4};
inline constexpr BitField kVlHighLimit{304, 8};
inline constexpr BitField kMtuCap{332, 4};
inline constexpr BitField kVlStallCount{336, 3};
inline constexpr BitField kEnforcementAndFilters{348, 4};
inline constexpr BitField kMKeyViolations{352, 16};
inline constexpr BitField kSubnetTimeout{411, 5};
inline constexpr BitField kRespTimeValue{419, 5};
inline constexpr BitField kErrorThresholds{424, 8};
inline constexpr BitField kCapabilityMask2{480, 16};
inline constexpr BitField kExtendedSpeedActive{496, 4};
inline constexpr BitField kExtendedSpeedSupported{500, 4};
inline constexpr BitField kExtendedSpeedEnabled{507, 5};

inline constexpr std::uint32_t kHasExtendedSpeeds = 1U << 14;  // Bits of CapabilityMask.
inline constexpr std::uint32_t kHasCapabilityMask2 = 1U << 15;
inline constexpr std::uint16_t kSupportsNdr = 1U << 10;  // In CapabilityMask2.
inline constexpr std::uint8_t kNdr = 8;
inline constexpr std::uint32_t kSmSupportsExtendedSpeeds = 1U << 31;  // In the modifier.
}  // namespace port_info

namespace port_counters {
inline constexpr std::uint16_t kAttribute = 0x12;
inline constexpr BitField kPortSelect{8, 8};
inline constexpr BitField kSelectVl15Dropped{20, 1};
inline constexpr BitField kVl15Dropped{176, 16};
}  // namespace port_counters

// A vendor's attribute.
namespace adaptive_routing_info {
inline constexpr BitField kNoFallback{7, 1};
inline constexpr BitField kEnabled{31, 1};
}  // namespace adaptive_routing_info

}  // namespace mapperd::test
