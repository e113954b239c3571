#include "mapperd/opensm/tables.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <thread>

#include "fmt/core.h"

namespace mapperd::opensm {
namespace {

constexpr int kReadAttempts = 3;

std::span<PortNum> BlockOf(std::span<PortNum> table, int number) {
  return table.subspan(number * kLidsPerBlock, kLidsPerBlock);
}

int BlocksOf(const Switch& target) {
  return static_cast<int>(target.wanted.size()) / kLidsPerBlock;
}

bool Differs(const Switch& target, int block) {
  return std::memcmp(BlockOf(target.wanted, block).data(), BlockOf(target.answered, block).data(),
                     kLidsPerBlock) != 0;
}

// OpenSM's own mark for a block on its way, which makes its next sweep send it again if it is lost.
void MarkUnanswered(const Switch& target, int block) {
  std::ranges::fill(BlockOf(target.answered, block), PortNum{0});
}

bool IsUnanswered(const Switch& target, int block) {
  return std::ranges::count(BlockOf(target.answered, block), PortNum{0}) == kLidsPerBlock;
}

// Null if OpenSM has no such switch, or its tables have no such block.
const Switch* Find(const std::vector<Switch>& switches, Guid node, int block = 0) {
  const auto found = std::ranges::lower_bound(switches, node, {}, &Switch::node);
  const bool fits = found != switches.end() && found->node == node && block < BlocksOf(*found);
  return fits ? &*found : nullptr;
}

// Who answers to each LID. An absent port keeps those that no present one has.
std::vector<Destination> Owners(const Subnet& subnet) {
  std::vector<Destination> owners(kMaxLid + 1);
  absl::flat_hash_map<Guid, bool> placed;
  for (const auto& addresses : {subnet.PresentAddresses(), subnet.ReservedAddresses()}) {
    for (const auto& [port, lid, lmc] : addresses) {
      if (!IsUnicast(lid) || !placed.emplace(port, true).second) continue;
      for (int offset = 0; offset < 1 << lmc && Raw(lid) + offset <= kMaxLid; ++offset) {
        Destination& owner = owners[Raw(lid) + offset];
        if (owner == Destination{}) owner = {port, static_cast<std::uint8_t>(offset)};
      }
    }
  }
  return owners;
}

// For each of the routes' rows, the table to fill: empty where OpenSM has no such switch.
std::vector<std::span<PortNum>> WantedByRow(const Routes& routes,
                                            const std::vector<Switch>& switches) {
  std::vector<std::span<PortNum>> tables;
  tables.reserve(routes.switches.size());
  for (const Guid node : routes.switches) {
    const Switch* target = Find(switches, node);
    tables.push_back(target ? target->wanted : std::span<PortNum>());
  }
  return tables;
}

}  // namespace

void Tables::ReadSwitches() {
  subnet_.AllocateTables();
  std::vector<Block> unread;
  for (const Switch& target : subnet_.Switches()) {
    for (int block = 0; block < std::min(target.blocks_in_use, BlocksOf(target)); ++block) {
      unread.push_back({target.node, block});
    }
  }
  std::vector<Switch> switches = subnet_.Switches();
  for (int attempt = 0; attempt < kReadAttempts && !unread.empty(); ++attempt) {
    for (const auto& [node, block] : unread) {
      const Switch& target = *Find(switches, node);
      MarkUnanswered(target, block);
      subnet_.ReadBlock(target, block, nullptr);
    }
    unread = Await(std::move(unread));
    switches = subnet_.Switches();
  }
  for (const auto& [node, block] : unread) {
    std::ranges::fill(BlockOf(Find(switches, node)->answered, block), kNoRoute);
  }
  if (!unread.empty()) {
    subnet_.Warn(fmt::format("{} table blocks, the first on switch {}, could not be read",
                             unread.size(), ToString(unread[0].node)));
  }

  owners_ = Owners(subnet_);
  std::vector<std::pair<Destination, Column>> columns;
  for (std::size_t lid = 1; lid < owners_.size(); ++lid) {
    if (owners_[lid] == Destination{}) continue;
    Entries entries(switches.size(), kNoRoute);
    for (std::size_t row = 0; row < switches.size(); ++row) {
      if (lid < switches[row].answered.size()) entries[row] = switches[row].answered[lid];
    }
    columns.emplace_back(owners_[lid], MakeColumn(std::move(entries)));
  }
  std::ranges::sort(columns);
  routes_ = {};
  for (const Switch& target : switches) routes_.switches.push_back(target.node);
  for (auto& [destination, column] : columns) {
    routes_.destinations.push_back(destination);
    routes_.columns.push_back(std::move(column));
  }
  Translate();
}

// A mixture of two owners' entries could loop, so a LID that changes hands is blank in between.
void Tables::Translate() {
  const std::vector<Destination> previous = std::exchange(owners_, Owners(subnet_));
  lids_change_hands_ = false;
  lids_.assign(routes_.columns.size(), Lid{});
  std::vector<std::pair<std::size_t, const PortNum*>> columns;  // By LID.
  for (std::size_t lid = 1; lid < owners_.size(); ++lid) {
    if (owners_[lid] == Destination{}) continue;
    if (!previous.empty() && previous[lid] != Destination{} && previous[lid] != owners_[lid]) {
      owners_[lid] = {};
      lids_change_hands_ = true;
    } else if (const auto column = routes_.IndexOf(owners_[lid])) {
      lids_[*column] = static_cast<Lid>(lid);
      columns.emplace_back(lid, routes_.columns[*column]->data());
    }
  }
  const std::vector<Switch> switches = subnet_.Switches();
  for (const Switch& target : switches) std::ranges::fill(target.wanted, kNoRoute);
  const std::vector<std::span<PortNum>> tables = WantedByRow(routes_, switches);
  // A block's worth of columns at a time stays in the cache while every switch takes its share.
  for (std::span rest(columns); !rest.empty();) {
    const auto some = rest.first(std::min<std::size_t>(kLidsPerBlock, rest.size()));
    rest = rest.subspan(some.size());
    for (std::size_t row = 0; row < tables.size(); ++row) {
      const std::span<PortNum> table = tables[row];
      for (const auto& [lid, entries] : some) {
        if (lid < table.size()) table[lid] = entries[row];
      }
    }
  }
}

void Tables::SetColumns(const Routes& before) {
  const std::vector<std::span<PortNum>> tables = WantedByRow(routes_, subnet_.Switches());
  for (const mapperd::Write& write : Difference(before, routes_)) {
    const std::size_t lid = Raw(lids_[write.column]);
    if (lid != 0 && lid < tables[write.row].size()) tables[write.row][lid] = write.port;
  }
}

std::uint64_t Tables::FillForSweep() {
  Translate();
  std::uint64_t blocks = 0;
  for (const Switch& target : subnet_.Switches()) {
    const bool whole = subnet_.SpareRewrite(target);
    for (int block = 0; block < BlocksOf(target); ++block) {
      blocks += whole || Differs(target, block);
    }
  }
  return blocks;
}

std::uint64_t Tables::FinishSweep() {
  std::uint64_t blocks = 0;
  if (lids_change_hands_) {
    Translate();
    Flush(nullptr, blocks);
  }
  return blocks;
}

WriteResult Tables::Write(Routes routes, const Ways& ways) {
  WriteResult result;
  ReadBack(ways, result);
  const Routes before = std::exchange(routes_, std::move(routes));
  if (before.switches == routes_.switches && before.destinations == routes_.destinations &&
      lids_.size() == routes_.columns.size()) {
    SetColumns(before);
  } else {
    Translate();
  }
  std::vector<Block> failed = Flush(&ways, result.blocks);
  if (!failed.empty()) Undo(failed, before, ways);

  std::set<Guid> nodes;
  for (const Block& block : failed) nodes.insert(block.node);
  result.failed = {nodes.begin(), nodes.end()};
  const std::vector<Switch> switches = subnet_.Switches();
  result.in_step = failed.empty() && !lids_change_hands_ &&
                   std::ranges::all_of(
                       ways, [&](const auto& way) { return Find(switches, way.first) != nullptr; });
  return result;
}

// Writes every block that differs from what its switch last said, and returns those not confirmed.
std::vector<Tables::Block> Tables::Flush(const Ways* ways, std::uint64_t& written) {
  std::vector<Block> sent;
  for (const Switch& target : subnet_.Switches()) {
    if (ways && !ways->contains(target.node)) continue;
    if (std::memcmp(target.wanted.data(), target.answered.data(), target.wanted.size()) == 0) {
      continue;
    }
    for (int block = 0; block < BlocksOf(target); ++block) {
      if (!Differs(target, block)) continue;
      MarkUnanswered(target, block);
      subnet_.WriteBlock(target, block, ways ? &ways->at(target.node).route : nullptr);
      sent.push_back({target.node, block});
    }
  }
  written += sent.size();
  Await(sent);
  const std::vector<Switch> switches = subnet_.Switches();
  std::erase_if(sent, [&](const Block& block) {
    const Switch* target = Find(switches, block.node, block.number);
    return !target || !Differs(*target, block.number);
  });
  return sent;
}

// Returns the blocks that got no answer. It polls: OpenSM signals its own condition to one waiter
// only, which must be the sweep, and reports no answer during a master's first sweep.
std::vector<Tables::Block> Tables::Await(std::vector<Block> blocks) {
  using namespace std::chrono_literals;
  for (bool quiet = false; !quiet && !blocks.empty();) {
    // Looking takes the lock from the threads that handle the answers, so it is kept rare.
    const auto look_at = std::chrono::steady_clock::now() + 2ms + blocks.size() * 2us;
    subnet_.unlock();
    while (!(quiet = subnet_.IsQuiet()) && std::chrono::steady_clock::now() < look_at) {
      std::this_thread::sleep_for(250us);
    }
    subnet_.lock();
    quiet = quiet && subnet_.IsQuiet();
    const std::vector<Switch> switches = subnet_.Switches();
    std::erase_if(blocks, [&](const Block& block) {
      const Switch* target = Find(switches, block.node, block.number);
      return !target || !IsUnanswered(*target, block.number);
    });
  }
  return blocks;
}

// Afterwards a block that has drifted differs from the wanted one, like any that is yet to be sent.
void Tables::ReadBack(const Ways& ways, WriteResult& result) {
  std::vector<Switch> switches = subnet_.Switches();
  std::vector<Block> doubted;
  for (const auto& [node, way] : ways) {
    for (const int block : way.doubted_blocks) {
      const Switch* target = Find(switches, node, block);
      if (!target || Differs(*target, block)) continue;
      MarkUnanswered(*target, block);
      subnet_.ReadBlock(*target, block, &way.route);
      doubted.push_back({node, block});
    }
  }
  if (doubted.empty()) return;
  Await(doubted);
  switches = subnet_.Switches();
  for (const auto& [node, block] : doubted) {
    const Switch* target = Find(switches, node, block);
    if (!target || IsUnanswered(*target, block) || !Differs(*target, block)) continue;
    ++result.drifted_blocks;
    if (result.drifted.empty() || result.drifted.back() != node) result.drifted.push_back(node);
  }
}

// A write with no answer may have landed all the same, so each block is read. One that cannot be
// read either counts as unwritten, and goes out again with the next wave or sweep.
void Tables::Undo(std::span<const Block> failed, const Routes& before, const Ways& ways) {
  std::vector<Switch> switches = subnet_.Switches();
  for (const auto& [node, block] : failed) {
    if (const Switch* target = Find(switches, node, block)) {
      subnet_.ReadBlock(*target, block, &ways.at(node).route);
    }
  }
  Await({failed.begin(), failed.end()});
  switches = subnet_.Switches();

  const Routes old = Align(before, routes_.switches, routes_.destinations);
  std::vector<mapperd::Write> writes;
  for (const auto& [node, block] : failed) {
    const Switch* target = Find(switches, node, block);
    const auto at = std::ranges::lower_bound(routes_.switches, node);
    if (!target || at == routes_.switches.end() || *at != node) continue;
    const auto row = static_cast<Row>(at - routes_.switches.begin());
    const bool unknown = IsUnanswered(*target, block);
    for (int lid = block * kLidsPerBlock; lid < (block + 1) * kLidsPerBlock; ++lid) {
      const auto column = routes_.IndexOf(owners_[lid]);
      if (!column) continue;
      writes.push_back({static_cast<std::uint32_t>(*column), row,
                        unknown ? (*old.columns[*column])[row] : target->answered[lid]});
    }
  }
  std::ranges::sort(writes);
  SetColumns(std::exchange(routes_, Apply(routes_, writes)));
}

}  // namespace mapperd::opensm
