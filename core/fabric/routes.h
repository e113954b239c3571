// Unicast routes. Think of a matrix with a row for each switch and a column for each destination. A
// switch's LFT is one row. Destinations are identified by port GUID because LIDs change, and the
// routes are translated to LIDs only for reading or writing LFTs.
#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/fabric/fabric.h"

namespace mapperd {

inline constexpr PortNum kNoRoute{255};

// One of the 2^lmc addresses of an end port.
struct Destination {
  Guid port{};
  std::uint8_t offset = 0;  // From the port's base LID.

  friend auto operator<=>(const Destination&, const Destination&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const Destination& destination) {
    return H::combine(std::move(state), destination.port, destination.offset);
  }
};

// For one destination, the exit port of each switch, indexed by Row. A Column is never null and
// never changes. Epochs share the columns that they have in common, so copying routes is cheap, and
// equal pointers prove equal entries.
using Entries = std::vector<PortNum>;
using Column = std::shared_ptr<const Entries>;

inline Column MakeColumn(Entries entries) {
  return std::make_shared<const Entries>(std::move(entries));
}
// Uses memcmp, because operator== compares enums one by one, which is too slow for a repair.
inline bool SameEntries(const Entries& a, const Entries& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}
inline bool SameColumn(const Column& a, const Column& b) { return a == b || SameEntries(*a, *b); }
// Returns a column with these entries. That is `candidate` itself if its entries are the same, so
// that it stays shared.
template <typename SomeEntries>
Column ShareOrMakeColumn(const Column& candidate, SomeEntries&& entries) {
  return SameEntries(entries, *candidate) ? candidate
                                          : MakeColumn(std::forward<SomeEntries>(entries));
}

struct Routes {
  std::vector<Guid> switches;             // Ascending.
  std::vector<Destination> destinations;  // Ascending.
  std::vector<Column> columns;            // One for each destination.
  // The switches whose LFTs could not be read completely, ascending. In their rows, kNoRoute means
  // "unknown".
  std::vector<Guid> unread;

  std::optional<std::size_t> IndexOf(Destination destination) const;
  friend bool operator==(const Routes& a, const Routes& b);  // Compares entries, not pointers.
};

bool IsBlank(const Routes& routes);  // Every entry is kNoRoute.

// Every address of every end port that is a switch's or is cabled to a switch, ascending.
// Remembered ports are included.
std::vector<Destination> DestinationsOf(const Fabric& fabric);

// Routes are "aligned" with a fabric if their rows are exactly its switches, and their columns are
// exactly DestinationsOf(fabric). A map's routes always are.
bool IsAligned(const Routes& routes, const Fabric& fabric);
// Returns `routes` aligned with `fabric`. New entries are kNoRoute. Columns stay shared unless the
// switches differ.
Routes Align(const Routes& routes, const Fabric& fabric);
// Like Align() with a fabric, but for any rows and columns. Both lists must be ascending.
Routes Align(const Routes& routes, std::span<const Guid> switches,
             std::vector<Destination> destinations);

// A switch's linear forwarding table (LFT).
struct Table {
  Guid node{};
  std::vector<PortNum> by_lid;  // LIDs past the end have no route.
  bool complete = true;         // False if part of it could not be read.

  friend bool operator==(const Table&, const Table&) = default;
};

// The LID of each destination, or 0 if it has none. If a remembered port and a present port have
// the same LID, the present port gets it.
std::vector<Lid> LidsOf(const Fabric& fabric, std::span<const Destination> destinations);

// Converts LFTs to aligned routes, using the fabric's LIDs. A present switch with no complete table
// is listed in `unread`.
Routes RoutesFromTables(const Fabric& fabric, std::span<const Table> tables);

// A new value for one entry of one LFT.
struct Write {
  std::uint32_t column = 0;
  Row row = 0;
  PortNum port = kNoRoute;

  friend auto operator<=>(const Write&, const Write&) = default;
};

// The writes that turn `from` into `to`, ascending. Both must have the same rows and columns.
std::vector<Write> Difference(const Routes& from, const Routes& to);
// Returns `routes` after `writes`, which must be grouped by column.
Routes Apply(Routes routes, std::span<const Write> writes);

}  // namespace mapperd
