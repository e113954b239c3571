#include "mapperd/opensm/tables.h"

#include <algorithm>
#include <cstring>

#include <thread>

#include "fmt/core.h"

namespace mapperd::opensm {
namespace {

constexpr int kReadAttempts = 3;
// A request cannot be taken back, and one by a dead route takes long to fail. So a wave goes out in
// batches that start small, and ends when this many switches have failed.
constexpr std::size_t kFirstBatch = 8;
constexpr std::size_t kLargestBatch = 128;
constexpr std::size_t kMostFailures = 8;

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

bool Tables::ReadSwitches(bool accept_gaps) {
  subnet_.AllocateTables();
  std::vector<Block> unread;
  for (const Switch& target : subnet_.Switches()) {
    for (int block = 0;
         target.top > 0 && block < std::min(target.top / kLidsPerBlock + 1, BlocksOf(target));
         ++block) {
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
  if (!unread.empty()) {
    subnet_.Warn(fmt::format("{} table blocks, the first on switch {}, could not be read: {}",
                             unread.size(), ToString(unread[0].node),
                             accept_gaps ? "they count as blank" : "sweeping again"));
    if (!accept_gaps) return false;
  }
  for (const auto& [node, block] : unread) {
    std::ranges::fill(BlockOf(Find(switches, node)->answered, block), kNoRoute);
  }
  for (Switch& target : switches) {
    target.answered =
        target.answered.first(std::min<std::size_t>(target.answered.size(), target.top + 1));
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
  return true;
}

// Only for when OpenSM has assigned the LIDs: before that, two ports may claim one. A mixture of
// two owners' entries could loop, so a LID that changes hands is blank in between.
void Tables::Reassign() {
  const std::vector<Destination> previous = std::exchange(owners_, Owners(subnet_));
  lids_change_hands_ = false;
  for (std::size_t lid = 1; lid < previous.size(); ++lid) {
    if (previous[lid] == Destination{} || owners_[lid] == Destination{} ||
        previous[lid] == owners_[lid]) {
      continue;
    }
    owners_[lid] = {};
    lids_change_hands_ = true;
  }
  Translate();
}

void Tables::Translate() {
  lids_.assign(routes_.columns.size(), Lid{});
  std::vector<std::pair<std::size_t, const PortNum*>> columns;  // By LID.
  for (std::size_t lid = 1; lid < owners_.size(); ++lid) {
    if (owners_[lid] == Destination{}) continue;
    if (const auto column = routes_.IndexOf(owners_[lid])) {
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

bool Tables::ServeAsTheyAre() {
  const auto keeps_its_lid = [&](const Address& address) {
    return IsUnicast(address.lid) && owners_[Raw(address.lid)] == Destination{address.port};
  };
  const auto addresses = subnet_.ComingAddresses();
  if (!addresses || addresses->empty() || !std::ranges::all_of(*addresses, keeps_its_lid))
    return false;
  const int top = Raw(std::ranges::max(*addresses, {}, &Address::lid).lid);
  return !lids_change_hands_ && Differing(nullptr).empty() &&
         std::ranges::all_of(subnet_.Switches(), [&](const Switch& target) {
           return top <= target.top && !subnet_.SpareRewrite(target);
         });
}

std::uint64_t Tables::FillForSweep() {
  Reassign();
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
  WriteResult result;
  if (lids_change_hands_) {
    Reassign();
    Flush(nullptr, result);
  }
  return result.blocks;
}

WriteResult Tables::Write(Routes routes, const Ways& ways) {
  WriteResult result;
  ReadBack(ways, result);
  const bool same_shape = routes.switches == routes_.switches &&
                          routes.destinations == routes_.destinations &&
                          lids_.size() == routes.columns.size();
  const Routes before = Align(routes_, routes.switches, routes.destinations);
  routes_ = std::move(routes);
  SpareUnknownSwitches(before, ways, result);
  same_shape ? SetColumns(before) : Translate();
  Flush(&ways, result);
  if (!result.failed.empty()) Undo(Differing(&ways), before);
  result.in_step &= result.failed.empty() && !lids_change_hands_;
  return result;
}

// The next sweep would write such a switch all at once, whatever the waves. That is safe only while
// it carries nothing.
void Tables::SpareUnknownSwitches(const Routes& before, const Ways& ways, WriteResult& result) {
  const std::vector<Switch> switches = subnet_.Switches();
  std::vector<bool> spared(routes_.switches.size());
  for (Row row = 0; row < spared.size(); ++row) {
    const auto way = ways.find(routes_.switches[row]);
    if (way == ways.end() || Find(switches, way->first)) continue;
    result.in_step = false;
    spared[row] = way->second.is_live;
  }
  if (std::ranges::count(spared, true) == 0) return;
  std::vector<mapperd::Write> back = Difference(routes_, before);
  std::erase_if(back, [&](const mapperd::Write& write) { return !spared[write.row]; });
  routes_ = Apply(routes_, back);
  for (const mapperd::Write& write : back) result.failed.insert(routes_.switches[write.row]);
  if (!back.empty()) subnet_.StartSweep();
}

// The blocks that differ from what their switches last said: every switch's first, then every
// switch's second, and so on, so that one that hangs shows itself early.
std::vector<Tables::Block> Tables::Differing(const Ways* ways) const {
  std::vector<std::pair<int, Block>> by_turn;
  for (const Switch& target : subnet_.Switches()) {
    if (ways && !ways->contains(target.node)) continue;
    if (target.wanted.empty() ||
        std::memcmp(target.wanted.data(), target.answered.data(), target.wanted.size()) == 0) {
      continue;
    }
    for (int turn = 0, block = 0; block < BlocksOf(target); ++block) {
      if (Differs(target, block)) by_turn.emplace_back(turn++, Block{target.node, block});
    }
  }
  std::ranges::stable_sort(by_turn, {}, &std::pair<int, Block>::first);
  std::vector<Block> blocks;
  blocks.reserve(by_turn.size());
  for (const auto& [turn, block] : by_turn) blocks.push_back(block);
  return blocks;
}

void Tables::Flush(const Ways* ways, WriteResult& result) {
  const std::vector<Block> blocks = Differing(ways);
  std::size_t batch = kFirstBatch;
  for (std::size_t next = 0; next < blocks.size() && result.failed.size() < kMostFailures;) {
    // During a sweep each batch would wait behind its requests, so all go at once.
    const std::size_t size = subnet_.IsQuiet() ? batch : blocks.size();
    batch = std::min(2 * batch, kLargestBatch);
    const std::vector<Switch> switches = subnet_.Switches();
    std::vector<Block> sent;
    for (; next < blocks.size() && sent.size() < size; ++next) {
      const auto [node, block] = blocks[next];
      const Switch* target = Find(switches, node, block);
      if (!target || result.failed.contains(node) || !Differs(*target, block)) continue;
      MarkUnanswered(*target, block);
      subnet_.WriteBlock(*target, block, ways ? &ways->at(node).route : nullptr);
      sent.push_back(blocks[next]);
    }
    result.blocks += sent.size();
    for (const Block& block : Await(std::move(sent))) result.failed.insert(block.node);
  }
  // A switch may also answer with other entries than it was given.
  if (!result.failed.empty() || blocks.empty()) return;
  for (const Block& block : Differing(ways)) {
    const auto was_sent = [&](const Block& other) {
      return other.node == block.node && other.number == block.number;
    };
    if (subnet_.IsQuiet() && std::ranges::any_of(blocks, was_sent))
      result.failed.insert(block.node);
  }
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
      std::this_thread::sleep_for(100us);
    }
    subnet_.lock();
    quiet = (quiet && subnet_.IsQuiet()) || subnet_.IsLeaving();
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

// A write with no answer may have landed all the same. It counts as unwritten, and stays marked, so
// that the next wave or sweep makes that true.
void Tables::Undo(std::span<const Block> unwritten, const Routes& before) {
  std::vector<mapperd::Write> writes;
  for (const auto& [node, block] : unwritten) {
    const auto at = std::ranges::lower_bound(routes_.switches, node);
    if (at == routes_.switches.end() || *at != node) continue;
    const auto row = static_cast<Row>(at - routes_.switches.begin());

    for (int lid = block * kLidsPerBlock; lid < (block + 1) * kLidsPerBlock; ++lid) {
      const auto column = routes_.IndexOf(owners_[lid]);
      if (!column) continue;
      writes.push_back({static_cast<std::uint32_t>(*column), row, (*before.columns[*column])[row]});
    }
  }
  std::ranges::sort(writes);
  const Routes undone = Apply(routes_, writes);
  SetColumns(std::exchange(routes_, undone));
}

}  // namespace mapperd::opensm
