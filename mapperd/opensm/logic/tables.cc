#include "mapperd/opensm/logic/tables.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "mapperd/opensm/logic/blocks.h"

namespace mapperd::opensm {
namespace {

// Null if OpenSM has no such switch, or no tables for it.
const Switch* Find(std::span<const Switch> switches, Guid node) {
  const auto found = std::ranges::lower_bound(switches, node, {}, &Switch::node);
  const bool fits = found != switches.end() && found->node == node && !found->wanted.empty();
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
                                            std::span<const Switch> switches) {
  std::vector<std::span<PortNum>> tables;
  tables.reserve(routes.switches.size());
  for (const Guid node : routes.switches) {
    const Switch* target = Find(switches, node);
    tables.push_back(target ? target->wanted : std::span<PortNum>());
  }
  return tables;
}

// `a` and `b` must have the same rows and columns.
bool RowDiffers(const Routes& a, const Routes& b, Guid node) {
  const std::optional<Row> row = RowOf(a, node);
  return row && !std::ranges::equal(a.columns, b.columns, [&](const Column& x, const Column& y) {
           return (*x)[*row] == (*y)[*row];
         });
}

// Returns `routes` with a row for each of `switches`, and a column for each of `owners`.
Routes Extended(const Routes& routes, std::span<const Switch> switches,
                std::span<const Destination> owners) {
  std::set<Guid> rows(routes.switches.begin(), routes.switches.end());
  for (const Switch& target : switches) rows.insert(target.node);
  std::set<Destination> columns(routes.destinations.begin(), routes.destinations.end());
  for (const Destination& owner : owners) {
    if (owner != Destination{}) columns.insert(owner);
  }
  return Align(routes, std::vector<Guid>(rows.begin(), rows.end()),
               std::vector<Destination>(columns.begin(), columns.end()));
}

}  // namespace

std::vector<Switch> Tables::ExamineSwitches(bool has_daemon) {
  std::vector<Switch> unknown;
  std::set<Guid> to_read;
  for (const Switch& target : subnet_.Switches()) {
    if (const auto top = tops_.find(target.node); top != tops_.end()) {
      // A reboot clears LinearFDBTop. It also takes every link down, but a switch that reboots
      // during a sweep is made Active by that sweep. Any other change of LinearFDBTop, such as a
      // Set whose answer was lost, says nothing about the entries below both values.
      if (target.top == 0 || target.top != top->second) {
        const int first = std::min(target.top, top->second) / kLidsPerBlock;
        for (int block = first; block < BlocksOf(target); ++block) MarkUnanswered(target, block);
      }
      if (target.top == 0 || target.wanted.empty() || (target.changed && !target.is_active)) {
        tops_.erase(top);
      }
    }
    if (target.top == 0 || target.wanted.empty() || !target.is_active) StopProtecting(target);
    if (target.is_active && target.top != 0 &&
        (target.wanted.empty() || to_read_.contains(target.node) ||
         (!has_daemon && !UnknownBlocks(target.node).empty()))) {
      to_read.insert(target.node);
      unknown.push_back(target);
    }
  }
  to_read_ = std::move(to_read);
  ProtectUnknownBlocks();
  return unknown;
}

void Tables::AdoptAll() {
  const std::vector<Switch> switches = subnet_.Switches();
  owners_ = Owners(subnet_);
  lids_change_owner_ = false;
  keeps_unowned_entries_ = true;
  routes_ = WithRowsRead(Extended({}, switches, owners_), switches);
  tops_.clear();
  low_tops_.clear();
  never_read_.clear();
  unconfirmed_.clear();
  rewriting_.clear();
  NoteUnreadBlocks(switches);
  NoteRead(switches);
}

void Tables::NoteUnreadBlocks(std::span<const Switch> switches) {
  for (const Switch& target : switches) {
    for (int block = 0; target.is_active && block < BlocksInUse(target); ++block) {
      if (!IsUnanswered(target, block)) continue;
      never_read_[target.node].push_back(block);
      std::ranges::fill(BlockOf(target.answered, block), kNoRoute);
    }
  }
}

std::set<int> Tables::UnknownBlocks(Guid node) const {
  std::set<int> blocks;
  if (const auto unread = never_read_.find(node); unread != never_read_.end()) {
    blocks.insert(unread->second.begin(), unread->second.end());
  }
  if (const auto sent = unconfirmed_.find(node); sent != unconfirmed_.end()) {
    for (const auto& [lid, port] : sent->second) blocks.insert(lid / kLidsPerBlock);
  }
  return blocks;
}

// OpenSM writes only the blocks that differ from their last answers.
void Tables::ProtectUnknownBlocks(Guid node) const {
  if (to_read_.contains(node)) return;  // The reading needs the true answers.
  for (const int block : UnknownBlocks(node)) {
    const Switch target = subnet_.FindSwitch(node).value_or(Switch{});
    if (block >= BlocksOf(target)) continue;
    std::ranges::copy(BlockOf(target.wanted, block), BlockOf(target.answered, block).begin());
  }
}

void Tables::ProtectUnknownBlocks() const {
  for (const auto& [node, blocks] : never_read_) ProtectUnknownBlocks(node);
  for (const auto& [node, entries] : unconfirmed_) ProtectUnknownBlocks(node);
}

void Tables::StopProtecting(const Switch& target) {
  for (const int block : UnknownBlocks(target.node)) {
    if (block < BlocksOf(target)) MarkUnanswered(target, block);
  }
  never_read_.erase(target.node);
  unconfirmed_.erase(target.node);
}

// An answer that comes after its wave has ended would make the block differ.
void Tables::OnBlockAnswered(Guid node) { ProtectUnknownBlocks(node); }

Routes Tables::WithUnconfirmedWrites(const Routes& routes) const {
  std::vector<Write> writes;
  for (const auto& [node, entries] : unconfirmed_) {
    const std::optional<Row> row = RowOf(routes, node);
    for (const auto& [lid, port] : entries) {
      const std::optional<std::size_t> column = routes.IndexOf(owners_[lid]);
      if (row && column) writes.push_back({static_cast<std::uint32_t>(*column), *row, port});
    }
  }
  std::ranges::sort(writes);
  return Apply(routes, writes);
}

std::vector<Guid> Tables::NeverRead() const {
  std::vector<Guid> nodes;
  nodes.reserve(never_read_.size());
  for (const auto& [node, blocks] : never_read_) nodes.push_back(node);
  return nodes;
}

bool Tables::IsConfirmed(const Switch& target) const {
  return !Differs(target) && UnknownBlocks(target.node).empty() &&
         !to_read_.contains(target.node) && !low_tops_.contains(target.node);
}

bool Tables::Adopt(std::span<const Guid> nodes) {
  std::vector<Switch> switches;
  for (const Guid node : nodes) {
    if (const std::optional<Switch> target = subnet_.FindSwitch(node)) switches.push_back(*target);
  }
  AddOwners();
  const Routes held = Extended(routes_, switches, owners_);
  Routes found = WithRowsRead(held, switches);
  const bool differs = found != held;
  if (differs) routes_ = std::move(found);
  const std::vector<Guid> unread_before = NeverRead();
  for (const Switch& target : switches) {
    never_read_.erase(target.node);
    unconfirmed_.erase(target.node);
  }
  NoteUnreadBlocks(switches);
  NoteRead(switches);
  return differs || !std::ranges::includes(unread_before, NeverRead());
}

// Gives free LIDs to the ports that are new. A LID that has an owner keeps it until Reassign().
void Tables::AddOwners() {
  const absl::flat_hash_set<Destination> placed(owners_.begin(), owners_.end());
  const std::vector<Destination> now = Owners(subnet_);
  for (std::size_t lid = 1; lid < owners_.size(); ++lid) {
    if (owners_[lid] == Destination{} && !placed.contains(now[lid])) owners_[lid] = now[lid];
  }
}

// `routes` must have a row for each of `switches`, and a column for each owner of a LID.
Routes Tables::WithRowsRead(Routes routes, std::span<const Switch> switches) const {
  std::vector<std::size_t> rows;
  rows.reserve(switches.size());
  for (const Switch& target : switches) rows.push_back(*RowOf(routes, target.node));
  std::vector<bool> is_unanswered(switches.size());
  for (int lid = 0, block = -1; std::cmp_less(lid, owners_.size()); ++lid) {
    if (owners_[lid] == Destination{}) continue;
    if (std::exchange(block, lid / kLidsPerBlock) != lid / kLidsPerBlock) {
      for (std::size_t i = 0; i < switches.size(); ++i) {
        is_unanswered[i] = block < BlocksInUse(switches[i]) && IsUnanswered(switches[i], block);
      }
    }
    Column& column = routes.columns[*routes.IndexOf(owners_[lid])];
    Entries entries = *column;
    for (std::size_t i = 0; i < switches.size(); ++i) {
      if (is_unanswered[i]) continue;
      const Switch& target = switches[i];
      const bool is_in_use = lid <= target.top && std::cmp_less(lid, target.answered.size());
      entries[rows[i]] = is_in_use ? target.answered[lid] : kNoRoute;
    }
    column = ShareOrMakeColumn(column, std::move(entries));
  }
  return routes;
}

void Tables::NoteRead(std::span<const Switch> switches) {
  for (const Switch& target : switches) {
    if (target.top != 0 && target.is_active) tops_[target.node] = target.top;
    to_read_.erase(target.node);
  }
  Translate();
}

bool Tables::HasKeptItsTable(const Switch& target) const { return tops_.contains(target.node); }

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
  if (keeps_unowned_entries_ && !lids_change_owner_) KeepUnownedEntries(switches);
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
  KeepTablesToRead();
  ProtectUnknownBlocks();
}

// A sweep that is already past its discovery would write such a switch's new row all at once.
void Tables::KeepTablesToRead() const {
  for (const Guid node : to_read_) {
    const Switch target = subnet_.FindSwitch(node).value_or(Switch{});
    for (int block = 0; target.is_active && block < BlocksOf(target); ++block) {
      if (IsUnanswered(target, block)) continue;
      std::ranges::copy(BlockOf(target.answered, block), BlockOf(target.wanted, block).begin());
    }
  }
}

void Tables::KeepUnownedEntries(std::span<const Switch> switches) const {
  for (const Switch& target : switches) {
    for (int block = 0; block < BlocksInUse(target); ++block) {
      if (IsUnanswered(target, block)) continue;
      for (int lid = block * kLidsPerBlock; lid < (block + 1) * kLidsPerBlock; ++lid) {
        if (owners_[lid] == Destination{}) target.wanted[lid] = target.answered[lid];
      }
    }
  }
}

void Tables::SetColumns(const Routes& before, std::span<const Switch> switches) {
  const std::vector<std::span<PortNum>> tables = WantedByRow(routes_, switches);
  for (const Write& write : Difference(before, routes_)) {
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
  const std::vector<Switch> switches = subnet_.Switches();
  if (lids_change_owner_ || !std::ranges::all_of(switches, [&](const Switch& target) {
        return top <= target.top && HasKeptItsTable(target) && !Differs(target);
      })) {
    return false;
  }
  for (const Switch& target : switches) {
    if (target.rewrite) subnet_.AvoidRewrite(target.node);
  }
  return true;
}

std::uint64_t Tables::FillForSweep() {
  Reassign();
  std::uint64_t blocks = 0;
  for (const Switch& target : subnet_.Switches()) {
    const bool whole = target.rewrite && !HasKeptItsTable(target);
    if (target.rewrite && !whole) subnet_.AvoidRewrite(target.node);
    for (int block = 0; block < BlocksOf(target); ++block) {
      blocks += whole || Differs(target, block);
    }
  }
  return blocks;
}

bool Tables::FinishSweep() {
  int highest_lid = 0;
  for (const Address& address : subnet_.PresentAddresses()) {
    if (IsUnicast(address.lid)) highest_lid = std::max<int>(highest_lid, Raw(address.lid));
  }
  tops_.clear();
  low_tops_.clear();
  for (const Switch& target : subnet_.Switches()) {
    tops_[target.node] = target.top;
    if (target.top < highest_lid) low_tops_.insert(target.node);
  }
  if (!lids_change_owner_) return false;
  Reassign();
  return true;
}

void Tables::Withhold() {
  for (const Switch& target : subnet_.Switches()) std::ranges::fill(target.wanted, kNoRoute);
  lids_.clear();
}

void Tables::Keep(Routes routes) {
  routes_ = std::move(routes);
  lids_.clear();
  keeps_unowned_entries_ = false;
}

Tables::Change Tables::Set(Routes routes, const SwitchPaths& paths) {
  bool same_shape = routes.switches == routes_.switches &&
                    routes.destinations == routes_.destinations &&
                    lids_.size() == routes.columns.size();
  Change change{.before = Align(routes_, routes.switches, routes.destinations)};
  if (keeps_unowned_entries_ && routes != change.before) {
    keeps_unowned_entries_ = false;
    same_shape = false;
  }
  routes_ = std::move(routes);
  const std::vector<Switch> switches = subnet_.Switches();
  // A wave that has no entries for a switch that was never read asks for another reading. The
  // switch fails meanwhile, or the daemon would take its blanks for confirmed.
  for (const Guid node : NeverRead()) {
    if (!paths.contains(node) || RowDiffers(change.before, routes_, node)) continue;
    to_read_.insert(node);
    change.excluded.insert(node);
  }
  ExcludeUnknownSwitches(paths, switches, change);
  same_shape ? SetColumns(change.before, switches) : Translate();
  // A part that is cut off keeps its tables. Once it is back, neither a sweep nor a wave may write
  // to any of its switches on the assumption that they hold these routes.
  const auto misses_writes = [&](const Switch& target) {
    return !paths.contains(target.node) && RowDiffers(change.before, routes_, target.node);
  };
  const bool is_part_behind = std::ranges::any_of(switches, misses_writes);
  for (const Switch& target : switches) {
    const Guid node = target.node;
    if (!paths.contains(node)) {
      if (is_part_behind) to_read_.insert(node);
    } else if (never_read_.contains(node)) {
      if (RowDiffers(change.before, routes_, node)) StopProtecting(target);
    } else if (unconfirmed_.contains(node) && to_read_.contains(node)) {
      change.excluded.insert(node);  // Or the daemon would take its entries for confirmed.
    } else if (unconfirmed_.contains(node)) {
      rewriting_[node] = unconfirmed_.at(node);
      StopProtecting(target);
    }
  }
  KeepTablesToRead();
  return change;
}

// A switch that OpenSM has not discovered yet, or that has yet to be read, cannot be written now.
// The next sweep would write its whole LFT at once, ignoring the order of the waves. That is safe
// only if the switch carries no traffic, so a switch with Active links keeps its old entries.
void Tables::ExcludeUnknownSwitches(const SwitchPaths& paths, std::span<const Switch> switches,
                                    Change& change) {
  std::vector<bool> excluded(routes_.switches.size());
  for (Row row = 0; row < excluded.size(); ++row) {
    const Guid node = routes_.switches[row];
    const auto path = paths.find(node);
    if (path == paths.end() || (Find(switches, node) && !to_read_.contains(node))) continue;
    change.knows_all_switches = false;
    change.needs_sweep |= to_read_.contains(node);
    excluded[row] = path->second.is_live;
  }
  if (std::ranges::count(excluded, true) == 0) return;
  std::vector<Write> back = Difference(routes_, change.before);
  std::erase_if(back, [&](const Write& write) { return !excluded[write.row]; });
  routes_ = Apply(routes_, back);
  for (const Write& write : back) change.excluded.insert(routes_.switches[write.row]);
  change.needs_sweep |= !back.empty();
}

BlocksBySwitch Tables::Differing(const SwitchPaths* paths) const {
  BlocksBySwitch blocks;
  for (const Switch& target : subnet_.Switches()) {
    if (paths && (!paths->contains(target.node) || to_read_.contains(target.node))) continue;
    if (!Differs(target)) continue;
    std::vector<int>& numbers = blocks[target.node];
    for (int block = 0; block < BlocksOf(target); ++block) {
      if (Differs(target, block)) numbers.push_back(block);
    }
  }
  return blocks;
}

void Tables::EndWave(const SwitchPaths& paths, const Routes& before, bool has_failed) {
  for (const auto& [node, entries] : std::exchange(rewriting_, {})) {
    const Switch target = subnet_.FindSwitch(node).value_or(Switch{});
    for (const auto& [lid, port] : entries) {
      const int block = lid / kLidsPerBlock;
      if (has_failed && HasKeptItsTable(target) && block < BlocksOf(target) &&
          Differs(target, block)) {
        unconfirmed_[node][lid] = port;
      }
    }
  }
  if (has_failed) Undo(Differing(&paths), before);
  ProtectUnknownBlocks();
}

void Tables::Undo(const BlocksBySwitch& unwritten, const Routes& before) {
  std::vector<Write> writes;
  for (const auto& [node, blocks] : unwritten) {
    const std::optional<Row> row = RowOf(routes_, node);
    if (!row) continue;
    const Switch target = *subnet_.FindSwitch(node);
    for (const int block : blocks) {
      const bool may_be_in_use =
          target.is_active && HasKeptItsTable(target) && IsUnanswered(target, block);
      for (int lid = block * kLidsPerBlock; lid < (block + 1) * kLidsPerBlock; ++lid) {
        const std::optional<std::size_t> column = routes_.IndexOf(owners_[lid]);
        if (!column) continue;
        const PortNum old = (*before.columns[*column])[*row];
        const PortNum sent = (*routes_.columns[*column])[*row];
        if (old == sent) continue;
        writes.push_back({static_cast<std::uint32_t>(*column), *row, old});
        if (may_be_in_use) unconfirmed_[node][lid] = sent;
      }
    }
  }
  std::ranges::sort(writes);
  const Routes undone = Apply(routes_, writes);
  SetColumns(std::exchange(routes_, undone), subnet_.Switches());
}

}  // namespace mapperd::opensm
