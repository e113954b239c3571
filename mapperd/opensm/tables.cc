#include "mapperd/opensm/tables.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "fmt/core.h"

namespace mapperd::opensm {
namespace {

constexpr int kReadAttempts = 3;
// An SMP cannot be cancelled, and takes long to time out on a dead directed route. So a wave is
// sent in batches that start small, and is abandoned once kMaxFailures switches have failed.
constexpr std::size_t kFirstBatch = 8;
constexpr std::size_t kLargestBatch = 128;
constexpr std::size_t kMaxFailures = 8;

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

// OpenSM zeroes a block that is in flight. If the SMP is lost, the next sweep sends the block
// again.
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

// Returns the destination of each LID. An absent port keeps its LIDs unless a present port has
// them.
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
  std::vector<Switch> switches = subnet_.Switches();
  for (const Switch& target : switches) {
    if (target.top == 0) continue;
    const int blocks = std::min(target.top / kLidsPerBlock + 1, BlocksOf(target));
    for (int block = 0; block < blocks; ++block) unread.push_back({target.node, block});
  }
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

// Call it only after OpenSM has assigned the LIDs: before that, two ports may claim the same LID.
// A mixture of two owners' entries could loop, so a LID that changes owner is blanked first.
void Tables::Reassign() {
  const std::vector<Destination> previous = std::exchange(owners_, Owners(subnet_));
  lids_change_owner_ = false;
  for (std::size_t lid = 1; lid < previous.size(); ++lid) {
    if (previous[lid] == Destination{} || owners_[lid] == Destination{}) continue;
    if (previous[lid] == owners_[lid]) continue;
    owners_[lid] = {};
    lids_change_owner_ = true;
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
  // Works on 64 columns at a time, so that they stay in the CPU cache while every LFT is filled.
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

bool Tables::CanStayUnchanged() {
  const auto keeps_its_lid = [&](const Address& address) {
    return IsUnicast(address.lid) && owners_[Raw(address.lid)] == Destination{address.port};
  };
  const auto addresses = subnet_.ComingAddresses();
  if (!addresses || addresses->empty() || !std::ranges::all_of(*addresses, keeps_its_lid))
    return false;
  const int top = Raw(std::ranges::max(*addresses, {}, &Address::lid).lid);
  return !lids_change_owner_ && Differing(nullptr).empty() &&
         std::ranges::all_of(subnet_.Switches(), [&](const Switch& target) {
           return top <= target.top && !subnet_.AvoidRewrite(target);
         });
}

std::uint64_t Tables::FillForSweep() {
  Reassign();
  std::uint64_t blocks = 0;
  for (const Switch& target : subnet_.Switches()) {
    const bool whole = subnet_.AvoidRewrite(target);
    for (int block = 0; block < BlocksOf(target); ++block) {
      blocks += whole || Differs(target, block);
    }
  }
  return blocks;
}

std::uint64_t Tables::FinishSweep() {
  if (!lids_change_owner_) return 0;
  WriteResult result;
  Reassign();
  Flush(nullptr, result);
  return result.blocks;
}

WriteResult Tables::Write(Routes routes, const SwitchPaths& paths) {
  WriteResult result;
  ReadBack(paths, result);
  const bool same_shape = routes.switches == routes_.switches &&
                          routes.destinations == routes_.destinations &&
                          lids_.size() == routes.columns.size();
  const Routes before = Align(routes_, routes.switches, routes.destinations);
  routes_ = std::move(routes);
  ExcludeUnknownSwitches(before, paths, result);
  same_shape ? SetColumns(before) : Translate();
  Flush(&paths, result);
  if (!result.failed.empty()) Undo(Differing(&paths), before);
  result.in_sync &= result.failed.empty() && !lids_change_owner_;
  return result;
}

// A switch that OpenSM has not discovered yet cannot be written now. The next sweep would write its
// whole LFT at once, ignoring the order of the waves. That is safe only if the switch carries no
// traffic, so a switch with Active links keeps its old entries and counts as failed.
void Tables::ExcludeUnknownSwitches(const Routes& before, const SwitchPaths& paths,
                                    WriteResult& result) {
  const std::vector<Switch> switches = subnet_.Switches();
  std::vector<bool> excluded(routes_.switches.size());
  for (Row row = 0; row < excluded.size(); ++row) {
    const auto path = paths.find(routes_.switches[row]);
    if (path == paths.end() || Find(switches, path->first)) continue;
    result.in_sync = false;
    excluded[row] = path->second.is_live;
  }
  if (std::ranges::count(excluded, true) == 0) return;
  std::vector<mapperd::Write> back = Difference(routes_, before);
  std::erase_if(back, [&](const mapperd::Write& write) { return !excluded[write.row]; });
  routes_ = Apply(routes_, back);
  for (const mapperd::Write& write : back) result.failed.insert(routes_.switches[write.row]);
  if (!back.empty()) subnet_.StartSweep();
}

// Returns the blocks that differ from their switches' last answers. They are in round-robin order
// over the switches, so that a hung switch is noticed early.
std::vector<Tables::Block> Tables::Differing(const SwitchPaths* paths) const {
  std::vector<std::pair<int, Block>> by_turn;
  for (const Switch& target : subnet_.Switches()) {
    if (paths && !paths->contains(target.node)) continue;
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

void Tables::Flush(const SwitchPaths* paths, WriteResult& result) {
  const std::vector<Block> blocks = Differing(paths);
  std::size_t batch = kFirstBatch;
  for (std::size_t next = 0; next < blocks.size() && result.failed.size() < kMaxFailures;) {
    // During a sweep each batch would wait behind the sweep's SMPs, so all blocks go at once.
    const std::size_t size = subnet_.IsQuiet() ? batch : blocks.size();
    batch = std::min(2 * batch, kLargestBatch);
    const std::vector<Switch> switches = subnet_.Switches();
    std::vector<Block> sent;
    for (; next < blocks.size() && sent.size() < size; ++next) {
      const auto [node, block] = blocks[next];
      const Switch* target = Find(switches, node, block);
      if (!target || result.failed.contains(node) || !Differs(*target, block)) continue;
      MarkUnanswered(*target, block);
      subnet_.WriteBlock(*target, block, paths ? &paths->at(node).route : nullptr);
      sent.push_back(blocks[next]);
    }
    result.blocks += sent.size();
    for (const Block& block : Await(std::move(sent))) result.failed.insert(block.node);
  }
  // A switch may also answer with other entries than it was given.
  if (!result.failed.empty() || blocks.empty()) return;
  for (const Block& block : Differing(paths)) {
    if (subnet_.IsQuiet() && std::ranges::find(blocks, block) != blocks.end())
      result.failed.insert(block.node);
  }
}

// Waits, and returns the blocks that got no answer. It has to poll. OpenSM signals its condition
// variable to one waiter only, which must be the sweep, and it sends the plug-in no event for an
// answer during a master's first sweep.
std::vector<Tables::Block> Tables::Await(std::vector<Block> blocks) {
  using namespace std::chrono_literals;
  for (bool quiet = false; !quiet && !blocks.empty();) {
    // Each check takes the lock away from the threads that handle the answers, so checks are rare.
    const auto look_at = std::chrono::steady_clock::now() + 2ms + blocks.size() * 2us;
    subnet_.unlock();
    while (!(quiet = subnet_.IsQuiet()) && std::chrono::steady_clock::now() < look_at) {
      std::this_thread::sleep_for(100us);
    }
    subnet_.lock();
    quiet = (quiet && subnet_.IsQuiet()) || subnet_.IsExiting();
    const std::vector<Switch> switches = subnet_.Switches();
    std::erase_if(blocks, [&](const Block& block) {
      const Switch* target = Find(switches, block.node, block.number);
      return !target || !IsUnanswered(*target, block.number);
    });
  }
  return blocks;
}

// Reads the suspect blocks again. One that has drifted then differs from the wanted block, so Flush
// writes it like any other.
void Tables::ReadBack(const SwitchPaths& paths, WriteResult& result) {
  std::vector<Switch> switches = subnet_.Switches();
  std::vector<Block> suspects;
  for (const auto& [node, path] : paths) {
    for (const int block : path.suspect_blocks) {
      const Switch* target = Find(switches, node, block);
      if (!target || Differs(*target, block)) continue;
      MarkUnanswered(*target, block);
      subnet_.ReadBlock(*target, block, &path.route);
      suspects.push_back({node, block});
    }
  }
  if (suspects.empty()) return;
  Await(suspects);
  switches = subnet_.Switches();
  for (const auto& [node, block] : suspects) {
    const Switch* target = Find(switches, node, block);
    if (!target || IsUnanswered(*target, block) || !Differs(*target, block)) continue;
    ++result.drifted_blocks;
    if (result.drifted.empty() || result.drifted.back() != node) result.drifted.push_back(node);
  }
}

// A Set with no answer may still have taken effect. The block goes back to its old entries here and
// stays marked as unanswered, so the next wave or sweep writes it again.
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
