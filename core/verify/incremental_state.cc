#include "core/verify/incremental_state.h"

#include <algorithm>

#include "core/verify/pair_counts.h"
#include "core/verify/walker.h"

namespace mapperd::verify {
namespace {

// The first row that leads into a forwarding loop, or kNoRow.
Row FindLoopingRow(const Wiring& wiring, const Entries& entries, Walker& walker) {
  const auto step = [&](Row row) { return Step{.next = wiring.Out(row, entries[row]).to}; };
  walker.Forget();
  for (Row row = 0; row < wiring.rows(); ++row) {
    if (walker.Walk(row, step) == kLooped) return row;
  }
  return kNoRow;
}

// The loop that `row` leads into, from its least switch.
Cycle LoopFrom(const Wiring& wiring, const Entries& entries, Row row) {
  for (Row hop = 0; hop < wiring.rows(); ++hop) row = wiring.Out(row, entries[row]).to;
  Cycle cycle;
  const Row start = row;
  do {
    cycle.push_back(wiring.PortOf(wiring.IdOf(row, entries[row])));
    row = wiring.Out(row, entries[row]).to;
  } while (row != start);
  std::ranges::rotate(cycle, std::ranges::min_element(cycle));
  return cycle;
}

Cycle FindCycle(const Wiring& wiring, TurnGraph& turns) {
  const std::span<const ChannelId> cyclic = turns.Cyclic(wiring);
  return cyclic.empty() ? Cycle{} : turns.CycleThrough(wiring, cyclic.front());
}

}  // namespace

void Ledger::Load(const Fabric& fabric, const Routes& routes) {
  Wiring wiring(fabric);
  if (accounts_.empty() || !wiring.SameNumbering(wiring_)) {
    Start(std::move(wiring), routes);
    return;
  }
  Rewire(std::move(wiring));
  MatchDestinations(routes);
  std::vector<Row> changed;
  for (std::size_t column = 0; column < accounts_.size(); ++column) {
    if (accounts_[column].entries == routes.columns[column]) continue;
    FindChangedRows(*accounts_[column].entries, *routes.columns[column], changed);
    Rewrite(column, routes.columns[column], changed);
  }
}

void Ledger::Start(Wiring wiring, const Routes& routes) {
  *this = Ledger();
  wiring_ = std::move(wiring);
  turns_ = TurnGraph(wiring_);
  const std::vector<Row> forwarding = turns_.AddColumns(wiring_, routes.columns);
  accounts_.reserve(forwarding.size());
  for (std::size_t column = 0; column < forwarding.size(); ++column) {
    accounts_.push_back({routes.destinations[column], routes.columns[column], forwarding[column]});
  }
}

void Ledger::Rewire(Wiring wiring) {
  std::vector<Row> rewired;
  for (Row row = 0; row < wiring.rows(); ++row) {
    const Channel* channels = &wiring[wiring.First(row)];
    if (!std::equal(channels, channels + wiring.Width(row), &wiring_[wiring.First(row)])) {
      rewired.push_back(row);
    }
  }
  for (Account& account : accounts_) {
    for (const Row row : rewired) {
      const ChannelId channel = wiring.IdOf(row, (*account.entries)[row]);
      if (wiring[channel] == wiring_[channel]) continue;
      ForgetWalks(account);
      Uncount(account, row);
      Count(wiring, account, row);
    }
  }
  wiring_ = std::move(wiring);
}

// Closes the accounts of the destinations that have gone, and opens blank ones for the new.
void Ledger::MatchDestinations(const Routes& routes) {
  if (std::ranges::equal(accounts_, routes.destinations, {}, &Account::destination)) return;
  const Column blank = MakeColumn(Entries(wiring_.rows(), kNoRoute));
  std::vector<Account> accounts;
  accounts.reserve(routes.destinations.size());
  for (const Destination destination : routes.destinations)
    accounts.push_back({destination, blank});
  for (Account& account : accounts_) {
    if (const auto column = routes.IndexOf(account.destination)) {
      accounts[*column] = std::move(account);
      continue;
    }
    ForgetWalks(account);
    for (Row row = 0; row < wiring_.rows(); ++row) Uncount(account, row);
  }
  accounts_ = std::move(accounts);
}

void Ledger::Rewrite(std::size_t column, Column entries, std::span<const Row> changed) {
  Account& account = accounts_[column];
  if (!changed.empty()) ForgetWalks(account);
  const Column old = account.entries;
  const Entries& now = *entries;
  ForEachRowNear(changed, wiring_, *old, now, [&](Row row) { Uncount(account, row); });
  account.entries = std::move(entries);
  ForEachRowNear(changed, wiring_, *old, now, [&](Row row) { Count(wiring_, account, row); });
}

inline void Ledger::Count(const Wiring& wiring, Account& account, Row row) {
  const Entries& entries = *account.entries;
  const ChannelId channel = wiring.IdOf(row, entries[row]);
  if (!wiring[channel].live()) return;
  turns_.Add(wiring, channel, entries[wiring[channel].to]);
  ++account.forwarding;
}

inline void Ledger::Uncount(Account& account, Row row) {
  const Entries& entries = *account.entries;
  const ChannelId channel = wiring_.IdOf(row, entries[row]);
  if (!wiring_[channel].live()) return;
  turns_.Remove(wiring_, channel, entries[wiring_[channel].to]);
  --account.forwarding;
}

template <typename Visit>
void Ledger::ForEachHostTurn(const Account& account, Visit visit) {
  const Entries& entries = *account.entries;
  visited_.assign(wiring_.rows(), false);
  for (Row row : leaves_) {
    if (row == account.counted_without) continue;
    while (!visited_[row]) {
      visited_[row] = true;
      const ChannelId channel = wiring_.IdOf(row, entries[row]);
      if (!wiring_[channel].live()) break;
      row = wiring_[channel].to;
      visit(channel, entries[row]);
    }
  }
}

// Must come before a change to the account's entries or to the cables that they use.
void Ledger::ForgetWalks(Account& account) {
  account.looping.reset();
  UncountHostTurns(account);
}

void Ledger::UncountHostTurns(Account& account) {
  if (!account.counted_without) return;
  ForEachHostTurn(account,
                  [&](ChannelId from, PortNum port) { host_turns_->Remove(wiring_, from, port); });
  account.counted_without.reset();
}

Report Ledger::Audit(const Fabric& fabric, const Routes& routes, ParallelFor parallel) {
  Cycle credit_loop = FindCycle(wiring_, turns_);
  if (credit_loop.empty()) {
    for (Account& account : accounts_) account.looping = kNoRow;
    ForgetHostTurns();
  } else {
    FindForwardingLoops(parallel);
  }

  const std::vector<const EndPort*> owners = OwnersOfColumns(fabric);
  std::vector<bool> sound(accounts_.size());
  for (std::size_t column = 0; column < accounts_.size(); ++column) {
    const Account& account = accounts_[column];
    sound[column] = account.looping == kNoRow && account.forwarding + 1 == wiring_.present_rows() &&
                    (*account.entries)[*owners[column]->row] == owners[column]->switch_port;
  }
  Report report = CountPairs(fabric, routes, wiring_, sound, parallel);
  if (credit_loop.empty()) return report;

  report.credit_loop = std::move(credit_loop);
  report.host_credit_loop = FindHostCreditLoop(Senders(fabric), owners);
  for (const Account& account : accounts_) {
    if (account.looping == kNoRow || ++report.looping_destinations > kMaxExamples) continue;
    report.loops.push_back(
        {account.destination, LoopFrom(wiring_, *account.entries, *account.looping)});
  }
  return report;
}

void Ledger::ForgetHostTurns() {
  host_turns_.reset();
  for (Account& account : accounts_) account.counted_without.reset();
}

void Ledger::FindForwardingLoops(ParallelFor parallel) {
  InBatches(parallel, std::span(accounts_), [&](std::span<Account> batch) {
    Walker walker(wiring_.rows());
    for (Account& account : batch) {
      if (!account.looping) account.looping = FindLoopingRow(wiring_, *account.entries, walker);
    }
  });
}

Cycle Ledger::FindHostCreditLoop(const Senders& senders, std::span<const EndPort* const> owners) {
  if (!host_turns_ || senders.leaves != leaves_) {
    ForgetHostTurns();
    host_turns_.emplace(wiring_);
    leaves_ = senders.leaves;
  }
  for (std::size_t column = 0; column < accounts_.size(); ++column) {
    Account& account = accounts_[column];
    const EndPort& to = *owners[column];
    std::optional<Row> without;
    if (to.role == EndPort::Role::kHost) {
      without = senders.Toward(to, *to.row) == 0 ? *to.row : kNoRow;
    }
    if (account.counted_without == without) continue;
    UncountHostTurns(account);
    account.counted_without = without;
    if (!without) continue;
    ForEachHostTurn(account,
                    [&](ChannelId from, PortNum port) { host_turns_->Add(wiring_, from, port); });
  }
  return FindCycle(wiring_, *host_turns_);
}

}  // namespace mapperd::verify
