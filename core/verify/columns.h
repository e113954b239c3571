// How the checks read a column: the end port that it leads to, the switches that have hosts, the
// rows that a change affects, and the walk along its entries.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/fabric/routes.h"
#include "core/util/parallel.h"
#include "core/verify/wiring.h"

namespace mapperd::verify {

inline bool IsPresentHost(const EndPort& end) {
  return end.present && end.role == EndPort::Role::kHost;
}

// The end port that each column leads to, for routes that are aligned with `fabric`.
std::vector<const EndPort*> OwnersOfColumns(const Fabric& fabric);

// Where the present host ports send from.
struct Senders {
  explicit Senders(const Fabric& fabric);

  // How many host ports on the switch `row` send to the host `to`. No port sends to itself.
  std::uint32_t Toward(const EndPort& to, Row row) const {
    return hosts[row] - (to.present && to.row == row);
  }

  std::vector<std::uint32_t> hosts;  // The number on each row.
  std::vector<Row> leaves;           // The rows that have any hosts, ascending.
};

// Calls `job` with batches of `columns`, each long enough to be worth a thread and its scratch
// space.
template <typename T, typename Job>
void InBatches(ParallelFor parallel, std::span<T> columns, Job job) {
  constexpr std::size_t kBatch = 256;
  parallel((columns.size() + kBatch - 1) / kBatch, [&](std::size_t batch) {
    job(columns.subspan(batch * kBatch, std::min(kBatch, columns.size() - batch * kBatch)));
  });
}

// Replaces `rows` with those at which the two columns differ.
void FindChangedRows(const Entries& old, const Entries& now, std::vector<Row>& rows);

// Calls `visit(row)` once for each row whose turn at the next switch may differ between `old` and
// `now`. Those are the `changed` rows, and the rows that forward to them. It may visit other rows
// too.
template <typename Visit>
void ForEachRowNear(std::span<const Row> changed, const Wiring& wiring, const Entries& old,
                    const Entries& now, Visit visit) {
  // Finding the rows that forward to one switch costs about as much as visiting this many rows.
  constexpr std::size_t kRowsPerChange = 8;
  if (changed.size() * kRowsPerChange > wiring.rows()) {
    for (Row row = 0; row < wiring.rows(); ++row) visit(row);
    return;
  }
  for (const Row row : changed) {
    visit(row);
    for (const auto [from, by] : wiring.Incoming(row)) {
      if (from != kNoRow && old[from] == by && now[from] == by) visit(from);
    }
  }
}

// What happens to a packet on its way, as a set of bits. Without kDropped or kLooped, the packet is
// delivered.
using Marks = std::uint8_t;
inline constexpr Marks kDropped = 1;
inline constexpr Marks kLooped = 2;
inline constexpr Marks kFirstFreeMark = 4;  // This bit and the next four are the caller's.

constexpr bool Delivered(Marks marks) { return (marks & (kDropped | kLooped)) == 0; }

struct Step {
  Row next = kNoRow;  // kNoRow if the route ends here.
  Marks marks = 0;
};

// What the switch at `row` does with a packet for the present port `to`, if its entry is `port`.
inline Step Forward(const Wiring& wiring, Row row, PortNum port, const EndPort& to) {
  const Row next = wiring.Out(row, port).to;
  if (next != kNoRow) return {.next = next};
  return {.marks = row == to.row && port == to.switch_port ? Marks{0} : kDropped};
}

// Follows one column from many switches, visiting each switch at most once.
class Walker {
 public:
  explicit Walker(Row rows) : marks_(rows, kUnseen), path_(rows) {}

  // Must be called before another column is walked.
  void Forget() { std::ranges::fill(marks_, kUnseen); }

  // Returns the union of the marks of all the steps from `row` on. `step(row)` returns a Step.
  // Results are cached until Forget().
  template <typename StepAt>
  Marks Walk(Row row, StepAt step) {
    std::size_t length = 0;
    for (; row != kNoRow && marks_[row] == kUnseen; ++length) {
      const Step taken = step(row);
      marks_[row] = kLooped;  // Only a walk that returns to this row sees this value.
      path_[length] = {row, taken.marks};
      row = taken.next;
    }
    Marks marks = row == kNoRow ? Marks{0} : marks_[row];
    while (length-- > 0) marks_[path_[length].row] = marks |= path_[length].marks;
    return marks;
  }

  bool Delivers(const Wiring& wiring, const Entries& entries, Row from, const EndPort& to) {
    return Delivered(Walk(from, [&](Row row) { return Forward(wiring, row, entries[row], to); }));
  }

 private:
  static constexpr Marks kUnseen = 0x80;
  struct Visit {
    Row row = 0;
    Marks marks = 0;
  };

  std::vector<Marks> marks_;
  std::vector<Visit> path_;
};

}  // namespace mapperd::verify
