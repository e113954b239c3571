// Helpers that the checks share. They find the end port that each column leads to, the switches
// that have hosts, and the rows that a change affects.
#pragma once

#include <algorithm>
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

}  // namespace mapperd::verify
