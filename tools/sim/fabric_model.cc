#include "tools/sim/fabric_model.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "absl/strings/numbers.h"
#include "tools/sim/model/fields.h"
#include "tools/sim/process.h"

namespace mapperd::test {
namespace {

using Verb = ControlRequest::Verb;

std::chrono::microseconds ServiceTimeFromEnvironment() {
  const char* text = std::getenv("MAPPERD_SERVICE_MS");
  if (text == nullptr) return kDefaultServiceTime;
  double milliseconds = 0;
  const bool is_valid =
      absl::SimpleAtod(text, &milliseconds) && milliseconds >= 0.1 && milliseconds <= 20;
  if (!is_valid) {
    throw std::invalid_argument("MAPPERD_SERVICE_MS must be a number from 0.1 to 20");
  }
  return std::chrono::round<std::chrono::microseconds>(
      std::chrono::duration<double, std::milli>(milliseconds));
}

AnswerRewrite InPortInfo(BitField field, std::uint64_t value, bool sets_bits_only = false) {
  return {kPortInfoAttribute, std::nullopt, field.offset, field.length, value, sets_bits_only};
}

std::array<AnswerRewrite, 2> MtuRewrites(int bytes) {
  const unsigned code = std::bit_width(static_cast<unsigned>(bytes) / 256);  // 1 is 256 bytes.
  return {InPortInfo(port_info::kMtuCap, code), InPortInfo(port_info::kNeighborMtu, code)};
}

}  // namespace

FabricModel::FabricModel(const std::filesystem::path& folder, const Fabric& fabric)
    : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)),
      defaults_{.service_time = ServiceTimeFromEnvironment()} {
  for (const Node& node : fabric.nodes()) first_guids_[node.guid] = node.guid;
  for (const EndPort& end : fabric.end_ports()) end_ports_.push_back(end.id);

  sockaddr_un address{.sun_family = AF_UNIX};
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  (folder / kControlSocket).string().copy(address.sun_path, sizeof address.sun_path - 1);
  const timeval patience{.tv_sec = kDeadline.count()};
  // Given only the family, bind chooses a name, to which the model can reply.
  if (bind(socket_.get(), generic, sizeof address.sun_family) != 0 ||
      connect(socket_.get(), generic, sizeof address) != 0 ||
      setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot reach the model in ibsim");
  }
  Call({.verb = Verb::kSetDefaults, .settings = defaults_});
}

ControlReply FabricModel::Call(const ControlRequest& request) {
  ControlReply reply;
  if (TEMP_FAILURE_RETRY(send(socket_.get(), &request, sizeof request, 0)) < 0 ||
      TEMP_FAILURE_RETRY(recv(socket_.get(), &reply, sizeof reply, 0)) < 0) {
    throw std::system_error(errno, std::generic_category(), "the model in ibsim does not answer");
  }
  return reply;
}

Guid FabricModel::FirstGuid(Guid node) const {
  const auto found = first_guids_.find(node);
  if (found == first_guids_.end()) {
    throw std::invalid_argument("the simulator has no node " + ToString(node));
  }
  return found->second;
}

std::vector<Guid> FabricModel::Each(Guid node) const {
  if (node != kEveryNode) return {FirstGuid(node)};
  std::vector<Guid> all;
  for (const auto& [any, first] : first_guids_) {
    if (any == first) all.push_back(first);
  }
  return all;
}

void FabricModel::CallForEach(Guid node, ControlRequest request) {
  for (const Guid guid : Each(node)) {
    request.node = guid;
    Call(request);
  }
}

void FabricModel::Change(Guid node, const std::function<void(NodeSettings&)>& edit) {
  for (const Guid guid : Each(node)) {
    NodeSettings& settings = settings_.try_emplace(guid, defaults_).first->second;
    edit(settings);
    Call({.verb = Verb::kConfigure, .node = guid, .settings = settings});
  }
}

void FabricModel::SetServiceTime(Guid node, std::chrono::microseconds time) {
  Change(node, [&](NodeSettings& settings) { settings.service_time = time; });
}

void FabricModel::SetQueueLength(Guid node, int requests) {
  Change(node, [&](NodeSettings& settings) { settings.queue_length = requests; });
}

void FabricModel::Stall(Guid node, std::chrono::microseconds time) {
  CallForEach(node, {.verb = Verb::kStall, .value = static_cast<std::uint64_t>(time.count())});
}

void FabricModel::Resume(Guid node) { Stall(node, {}); }

void FabricModel::SetQueuesInTransit(Guid node, bool queues) {
  Change(node, [&](NodeSettings& settings) { settings.queues_in_transit = queues; });
}

void FabricModel::SetLoss(Guid node, int percent) {
  Change(node, [&](NodeSettings& settings) { settings.loss_percent = percent; });
}

void FabricModel::SetBusy(Guid node, int percent) {
  Change(node, [&](NodeSettings& settings) { settings.busy_percent = percent; });
}

void FabricModel::AddFault(Guid node, const RequestFault& fault) {
  CallForEach(node, {.verb = Verb::kAddFault, .fault = fault});
}

void FabricModel::ClearFaults(Guid node) {
  Change(node, [](NodeSettings& settings) { settings.loss_percent = settings.busy_percent = 0; });
  CallForEach(node, {.verb = Verb::kClearFaults});
}

void FabricModel::SetMKey(PortId port, std::uint64_t key) {
  CallForEach(port.node, {.verb = Verb::kSetMKey, .port = port.port, .value = key});
}

void FabricModel::SetMKey(std::uint64_t key) {
  for (const PortId port : end_ports_) SetMKey(port, key);
}

void FabricModel::SetAdaptiveRouting(Guid node, AdaptiveRouting state) {
  CallForEach(node, {.verb = Verb::kSetAdaptiveRouting, .value = Raw(state)});
}

bool FabricModel::RoutesAdaptively(Guid node) {
  return Call({.verb = Verb::kRead, .node = FirstGuid(node)}).adaptive_routing !=
         AdaptiveRouting::kOff;
}

void FabricModel::AddRewrite(Guid node, const AnswerRewrite& rewrite) {
  constexpr int kAttributeBits = 512;
  if (rewrite.offset < 0 || rewrite.length > 64 ||
      rewrite.offset + rewrite.length > kAttributeBits) {
    throw std::out_of_range("a rewrite must lie within the attribute, and span at most 64 bits");
  }
  const auto is_replaced = [&](const AnswerRewrite& old) {
    return old.attribute == rewrite.attribute && old.port == rewrite.port &&
           old.offset == rewrite.offset && old.length == rewrite.length &&
           (!rewrite.sets_bits_only || (old.sets_bits_only && old.value == rewrite.value));
  };
  Change(node, [&](NodeSettings& settings) {
    const std::span used = std::span(settings.rewrites).first(settings.rewrite_count);
    settings.rewrite_count -= std::ranges::remove_if(used, is_replaced).size();
    settings.rewrites.at(settings.rewrite_count++) = rewrite;
  });
}

void FabricModel::ClearRewrites(Guid node) {
  Change(node, [](NodeSettings& settings) {
    settings.rewrite_count = 0;
    settings.hides_extended_speeds = false;
  });
}

void FabricModel::SetDeviceId(Guid node, std::uint16_t id) {
  const auto [offset, length] = node_info::kDeviceId;
  AddRewrite(node, {kNodeInfoAttribute, std::nullopt, offset, length, id});
}

void FabricModel::SetNdr(Guid node) {
  using namespace port_info;
  AddRewrite(node, InPortInfo(kCapabilityMask, kHasExtendedSpeeds | kHasCapabilityMask2, true));
  AddRewrite(node, InPortInfo(kCapabilityMask2, kSupportsNdr, true));
  AddRewrite(node, InPortInfo(kExtendedSpeedSupported, kNdr, true));
  AddRewrite(node, InPortInfo(kExtendedSpeedActive, kNdr));
}

void FabricModel::SetMtu(Guid node, int bytes) {
  for (const AnswerRewrite& rewrite : MtuRewrites(bytes)) AddRewrite(node, rewrite);
}

void FabricModel::SetMtu(PortId port, int bytes) {
  for (AnswerRewrite rewrite : MtuRewrites(bytes)) {
    rewrite.port = Raw(port.port);
    AddRewrite(port.node, rewrite);
  }
}

void FabricModel::SetCapabilityMask2(Guid node, std::uint16_t mask) {
  AddRewrite(node, InPortInfo(port_info::kCapabilityMask, port_info::kHasCapabilityMask2, true));
  AddRewrite(node, InPortInfo(port_info::kCapabilityMask2, mask));
}

void FabricModel::SetRespTimeValue(Guid node, int value) {
  AddRewrite(node, InPortInfo(port_info::kRespTimeValue, value));
}

void FabricModel::HideExtendedSpeedsWithoutBit31(Guid node) {
  Change(node, [](NodeSettings& settings) { settings.hides_extended_speeds = true; });
}

void FabricModel::SendTrap(PortId port, int number) {
  const ControlReply reply = Call({.verb = Verb::kSendTrap,
                                   .node = FirstGuid(port.node),
                                   .port = port.port,
                                   .value = static_cast<std::uint64_t>(number)});
  if (!reply.done) {
    throw std::runtime_error("no running subnet manager has configured " + ToString(port.node));
  }
}

void FabricModel::SetTrapsLost(bool lost) { Call({.verb = Verb::kSetTrapsLost, .value = lost}); }

void FabricModel::SetReportsLost(bool lost) {
  Call({.verb = Verb::kSetReportsLost, .value = lost});
}

RequestCounters FabricModel::Counters(Program program) { return Counters(kEveryNode, program); }

RequestCounters FabricModel::Counters(Guid node, Program program) {
  if (program == Program::kInstrument) return {};
  const Guid guid = node == kEveryNode ? node : FirstGuid(node);
  return Call({.verb = Verb::kRead, .node = guid, .program = program}).counters;
}

void FabricModel::ResetCounters() { Call({.verb = Verb::kResetCounters}); }

void FabricModel::ResetPorts(Guid node) { CallForEach(node, {.verb = Verb::kResetPorts}); }

void FabricModel::EraseTables(Guid node) { CallForEach(node, {.verb = Verb::kEraseTables}); }

void FabricModel::AddGuid(Guid node, Guid new_guid) {
  CallForEach(node, {.verb = Verb::kAddGuid, .value = Raw(new_guid)});
  first_guids_[new_guid] = FirstGuid(node);
}

}  // namespace mapperd::test
