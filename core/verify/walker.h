// Follows one column from many switches, visiting each switch at most once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/fabric/routes.h"
#include "core/verify/wiring.h"

namespace mapperd::verify {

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
