// The messages between a test's FabricModel and the model, which runs in ibsim's process.
#pragma once

#include "core/fabric/ids.h"
#include "tools/sim/model/settings.h"

namespace mapperd::test {

inline constexpr char kControlSocket[] = "model.socket";  // In ibsim's working folder.

struct ControlRequest {
  enum class Verb : std::uint8_t {
    kSetDefaults,  // `settings`, for the nodes that the model has yet to meet.
    kConfigure,    // `settings`
    kStall,        // For `value` microseconds.
    kAddFault,     // `fault`
    kClearFaults,
    kSetMKey,             // `port`, and the key in `value`.
    kSetAdaptiveRouting,  // `value`
    kResetPorts,
    kEraseTables,
    kAddGuid,         // From now on the GUID in `value` names the node too.
    kSendTrap,        // `port`, and the number in `value`.
    kSetTrapsLost,    // `value`
    kSetReportsLost,  // `value`
    kResetCounters,
    kRead,  // The counters of `program`. With no node, those over all nodes.
  };
  Verb verb = Verb::kRead;
  Guid node{};
  PortNum port{};
  std::uint64_t value = 0;
  Program program = Program::kAll;
  RequestFault fault;
  NodeSettings settings;
};

struct ControlReply {
  bool done = true;
  RequestCounters counters;
  AdaptiveRouting adaptive_routing = AdaptiveRouting::kOff;
};

}  // namespace mapperd::test
