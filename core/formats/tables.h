// Reads and writes LFTs as text. docs/dumps.md says what is accepted.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fabric/routes.h"

namespace mapperd {

inline constexpr std::size_t kMaxTablesBytes = std::size_t{2000} << 20;
inline constexpr std::size_t kMaxTableEntries = std::size_t{1} << 28;  // Of all tables together.

// Reads the output of ibroute or dump_fts, or OpenSM's opensm-lfts.dump, for any number of
// switches. A table that is cut short or garbled is not `complete`, and keeps the entries before
// the damage. A line that cannot be read is an error: "NAME:LINE: cause".
absl::StatusOr<std::vector<Table>> ParseTables(std::string_view name, std::string_view text);

// Contradict() and IsFuller() compare two readings of one switch's LFT. If the readings do not
// contradict each other, use the fuller one.
inline bool Contradict(const Table& a, const Table& b) {
  return a.complete && b.complete && a != b;
}
inline bool IsFuller(const Table& a, const Table& b) {
  return !b.complete && (a.complete || a.by_lid.size() > b.by_lid.size());
}

enum class TableForm : std::uint8_t {
  // For `opensm -R file -U FILE`, which finds each destination by its port GUID. A port that has no
  // LID, or has another port's LID, gets a substitute LID.
  kOpenSm,
  // As ibroute would print the tables: only destinations that have a LID.
  kIbroute,
};

// Writes the tables of the present switches. `routes` must be aligned with `fabric`.
std::string FormatTables(const Fabric& fabric, const Routes& routes,
                         TableForm form = TableForm::kOpenSm);

}  // namespace mapperd
