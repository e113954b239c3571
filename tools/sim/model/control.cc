#include "tools/sim/model/control.h"

#include "tools/sim/model/model.h"

namespace mapperd::test {
namespace {

void StartAgain(std::span<RequestCounters> all) {
  for (RequestCounters& counters : all) {
    counters = {.outstanding = counters.outstanding, .peak_outstanding = counters.outstanding};
  }
}

}  // namespace

ControlReply Model::Obey(const ControlRequest& request, Instant now) {
  using enum ControlRequest::Verb;
  Advance(now);
  const auto node = [&]() -> ModelledNode& { return NodeWith(request.node); };
  switch (request.verb) {
    case kSetDefaults:
      defaults_ = request.settings;
      break;
    case kConfigure:
      node().agent.set_settings(request.settings);
      transit_matters_ |= request.settings.queues_in_transit || request.settings.loss_percent > 0;
      break;
    case kStall:
      node().stalled_until = now + std::chrono::microseconds(request.value);
      Schedule(node(), now);
      break;
    case kAddFault:
      node().agent.AddFault(request.fault);
      break;
    case kClearFaults:
      node().agent.ClearFaults();
      break;
    case kSetMKey:
      node().agent.SetMKey(request.port, request.value);
      break;
    case kSetAdaptiveRouting:
      node().agent.set_adaptive_routing(static_cast<AdaptiveRouting>(request.value));
      break;
    case kResetPorts:
      node().agent.ResetPorts();
      break;
    case kEraseTables:
      node().tables_are_to_be_erased = true;
      break;
    case kAddGuid: {
      ModelledNode* renamed = &node();
      nodes_by_guid_[Guid{request.value}] = renamed;
      break;
    }
    case kSendTrap: {
      const auto trap = node().agent.Trap(static_cast<int>(request.value), request.port);
      if (!trap || !node().manager) return {.done = false};
      environment_.Deliver(*node().manager, *trap);
      break;
    }
    case kSetTrapsLost:
      traps_are_lost_ = request.value != 0;
      break;
    case kSetReportsLost:
      reports_are_lost_ = request.value != 0;
      break;
    case kResetCounters:
      StartAgain(totals_);
      for (ModelledNode& each : nodes_) StartAgain(each.counters);
      break;
    case kRead:
      if (request.node == Guid{}) return {.counters = totals_.at(Raw(request.program))};
      return {.counters = node().counters.at(Raw(request.program)),
              .adaptive_routing = node().agent.adaptive_routing()};
  }
  return {};
}

}  // namespace mapperd::test
