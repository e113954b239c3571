#include "tests/unit/storm/multicast_model.h"

#include "tests/support/mfts.h"
#include "tests/unit/storm/opensm_model.h"

namespace mapperd::storm {
namespace {

constexpr int kFirstMlid = kMaxLid + 1;

}  // namespace

void MulticastModel::ForgetDroppedSwitches() {
  std::erase_if(copies_, [&](const auto& entry) { return !opensm_.FindSwitch(entry.first); });
}

void MulticastModel::WriteAllGroups() {
  for (auto& [node, copy] : copies_) copy = {};
  for (std::size_t group = 0; group < kMulticastTrees; ++group) {
    logic_.BuildGroup(static_cast<Lid>(kFirstMlid + group));
  }
  for (const auto& [node, copy] : copies_) Send(node, nullptr, /*number=*/0);
}

std::vector<Guid> MulticastModel::Switches() const {
  std::vector<Guid> nodes;
  for (const opensm::Switch& known : opensm_.Switches()) nodes.push_back(known.node);
  return nodes;
}

Map MulticastModel::Cabling() const { return {.fabric = opensm_.found()}; }

std::vector<PortId> MulticastModel::MembersOf(Lid /*mlid*/) const {
  const test::GroupPorts ports = test::PortsOfHosts(opensm_.found());
  return {ports.begin(), ports.end()};
}

void MulticastModel::ClearGroup(Lid mlid, Guid node) {
  if (copies_.contains(node)) copies_[node][Raw(mlid) - kFirstMlid].reset();
}

void MulticastModel::AddPort(Lid mlid, PortId port) {
  if (opensm_.FindSwitch(port.node)) copies_[port.node][Raw(mlid) - kFirstMlid].set(Raw(port.port));
}

bool MulticastModel::WriteBlock(opensm::MftBlock block, const DirectedRoute* route) {
  if (!opensm_.FindSwitch(block.node)) return false;
  Send(block.node, route, unconfirmed_[block.node] = ++writes_);
  return true;
}

void MulticastModel::Send(Guid node, const DirectedRoute* route, int number) {
  const Mft sent = copies_.contains(node) ? copies_.at(node) : Mft();
  const auto write = [&world = world_, &hardware = hardware_, sent](Slot slot) {
    if (hardware.at(slot).mft != sent) world.Log("    a new MFT in " + hardware.NameOf(slot));
    hardware.WriteMft(slot, sent);
    return Block();
  };
  opensm_.SendSmp(node, route, /*is_set=*/true, write, [=, this](const Block&) {
    const auto last = unconfirmed_.find(node);
    if (last != unconfirmed_.end() && last->second == number) unconfirmed_.erase(last);
  });
}

std::set<opensm::MftBlock> MulticastModel::Await(std::set<opensm::MftBlock> blocks,
                                                 std::chrono::milliseconds timeout) {
  if (world_.Has(Plant::kAssumeMftsWritten)) return {};
  const auto needs_no_answer = [&](const opensm::MftBlock& block) {
    return !unconfirmed_.contains(block.node);
  };
  std::erase_if(blocks, needs_no_answer);
  while (!blocks.empty() && timeout > 0ms && opensm_.HasBlocksInFlight()) {
    world_.Run(timeout, [&] {
      return std::ranges::any_of(blocks, needs_no_answer) || !opensm_.HasBlocksInFlight();
    });
    if (std::erase_if(blocks, needs_no_answer) == 0) break;
  }
  return blocks;
}

}  // namespace mapperd::storm
