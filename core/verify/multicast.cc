#include "core/verify/multicast.h"

#include <algorithm>
#include <numeric>

#include "core/util/check.h"
#include "core/verify/report.h"

namespace mapperd {
namespace verify {
namespace {

// The sets of switches that one tree's cables have joined so far (union-find).
class JoinedSwitches {
 public:
  explicit JoinedSwitches(Row rows) : leader_(rows) {
    std::iota(leader_.begin(), leader_.end(), 0);
  }

  Row Leader(Row row) {
    while (leader_[row] != row) row = leader_[row] = leader_[leader_[row]];
    return row;
  }
  // Returns false if the two were joined already.
  bool Join(Row a, Row b) {
    const Row first = Leader(a);
    const Row second = Leader(b);
    leader_[first] = second;
    return first != second;
  }

 private:
  std::vector<Row> leader_;
};

std::optional<PortId> FindGap(const Wiring& wiring, JoinedSwitches& joined) {
  for (Row row = 0; row < wiring.rows(); ++row) {
    for (ChannelId id = wiring.First(row); id < wiring.First(row + 1); ++id) {
      if (wiring[id].live() && joined.Leader(row) != joined.Leader(wiring[id].to)) {
        return wiring.PortOf(id);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

// A switch copies a packet to every port of the tree but the one by which it came.
template <typename Visit>
void MulticastTurns::ForEachTurn(Visit visit) const {
  for (std::span<const Branch> rest : branches_) {
    while (!rest.empty()) {
      std::size_t count = 1;
      while (count < rest.size() && rest[count].row == rest[0].row) ++count;
      for (const Branch& in : rest.first(count)) {
        for (const Branch& out : rest.first(count)) {
          if (in.port != out.port) visit(in.incoming, out.port);
        }
      }
      rest = rest.subspan(count);
    }
  }
}

MulticastTurns::MulticastTurns(const Wiring& wiring, ChannelDependencyGraph& cdg,
                               const MulticastTrees& trees)
    : wiring_(wiring), cdg_(cdg) {
  for (const MulticastTree& tree : trees.trees) branches_.push_back(Follow(tree));
  const std::span<const ChannelId> before = cdg_.Cyclic(wiring_);
  const std::vector<ChannelId> unicast(before.begin(), before.end());
  ForEachTurn([&](ChannelId from, PortNum port) { cdg_.Add(wiring_, from, port); });
  const std::span<const ChannelId> cyclic = cdg_.Cyclic(wiring_);
  const auto further = std::ranges::mismatch(cyclic, unicast).in1;
  if (further != cyclic.end()) report_.credit_loop = cdg_.CycleThrough(wiring_, *further);
}

MulticastTurns::~MulticastTurns() {
  ForEachTurn([&](ChannelId from, PortNum port) { cdg_.Remove(wiring_, from, port); });
}

// Returns the branches of the tree's live cables, and reports what is wrong with its shape.
std::vector<MulticastTurns::Branch> MulticastTurns::Follow(const MulticastTree& tree) {
  MAPPERD_CHECK(tree.size() == wiring_.rows());
  std::vector<Branch> branches;
  JoinedSwitches joined(wiring_.rows());
  Row joins = 0;
  for (Row row = 0; row < tree.size(); ++row) {
    if (!tree[row].exists()) continue;
    const auto [parent, port, parent_port] = tree[row];
    const ChannelId up = wiring_.IdOf(row, port);
    const auto note = [&](std::optional<PortId>& finding) {
      if (!finding) finding = wiring_.PortOf(up);
    };
    if (!wiring_[up].live() || wiring_[up].to != parent ||
        wiring_.Out(parent, parent_port).to != row ||
        wiring_.Incoming(row)[Raw(port)].by != parent_port) {
      note(report_.dead_uplink);
      continue;
    }
    if (joined.Join(row, parent)) {
      ++joins;
    } else {
      note(report_.forwarding_loop);
    }
    branches.push_back({row, port, wiring_.IdOf(parent, parent_port)});
    branches.push_back({parent, parent_port, up});
  }
  if (!report_.gap && joins + 1 < wiring_.present_rows()) report_.gap = FindGap(wiring_, joined);
  std::ranges::sort(branches, {}, &Branch::row);
  return branches;
}

}  // namespace verify

std::vector<std::string> Describe(const Fabric& fabric, const MulticastReport& report) {
  std::vector<std::string> lines;
  const auto say = [&](const std::string& finding, std::optional<PortId> port) {
    if (port) lines.push_back(finding + DisplayName(fabric, *port));
  };
  say("a multicast tree uses a link that is down or leads elsewhere: ", report.dead_uplink);
  say("a multicast tree has a forwarding loop through ", report.forwarding_loop);
  say("a multicast tree does not connect the switches at the two ends of ", report.gap);
  if (!report.credit_loop.empty()) {
    lines.push_back("credit loop among multicast trees and unicast routes: " +
                    Describe(fabric, report.credit_loop));
  }
  return lines;
}

}  // namespace mapperd
