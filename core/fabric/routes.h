// Unicast routes. They are held by port GUID, and become tables indexed by LID only at the edge,
// because LIDs change.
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
  std::uint8_t offset = 0;  // From the port's first LID.

  friend auto operator<=>(const Destination&, const Destination&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const Destination& destination) {
    return H::combine(std::move(state), destination.port, destination.offset);
  }
};

// For one destination, the port by which each switch forwards, indexed by Row. Never null, and
// never changed once made: epochs share the columns that they have in common, so a copy of the
// routes is cheap and equal pointers prove equal entries.
using Entries = std::vector<PortNum>;
using Column = std::shared_ptr<const Entries>;

inline Column MakeColumn(Entries entries) {
  return std::make_shared<const Entries>(std::move(entries));
}
// A vector of enums is compared an element at a time, which is too slow for the fault path.
inline bool SameEntries(const Entries& a, const Entries& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}
inline bool SameColumn(const Column& a, const Column& b) { return a == b || SameEntries(*a, *b); }
// A column with these entries: `candidate` itself if it has them, so that it stays shared.
template <typename SomeEntries>
Column ShareOrMakeColumn(const Column& candidate, SomeEntries&& entries) {
  return SameEntries(entries, *candidate) ? candidate
                                          : MakeColumn(std::forward<SomeEntries>(entries));
}

struct Routes {
  std::vector<Guid> switches;             // Ascending.
  std::vector<Destination> destinations;  // Ascending.
  std::vector<Column> columns;            // One for each destination.
  // Switches whose tables could not be read whole, ascending. There kNoRoute means "unknown".
  std::vector<Guid> unread;

  std::optional<std::size_t> IndexOf(Destination destination) const;
  friend bool operator==(const Routes& a, const Routes& b);  // Compares entries, not pointers.
};

bool IsBlank(const Routes& routes);  // Every entry is kNoRoute.

// Every address of every end port that has a switch, present or remembered, ascending.
std::vector<Destination> DestinationsOf(const Fabric& fabric);

// Returns `routes` with exactly the fabric's switches as rows and DestinationsOf(fabric) as
// columns. New entries are kNoRoute. Routes of this shape are "aligned" with the fabric, as a map's
// always are. Columns stay shared unless the switches differ.
Routes Align(const Routes& routes, const Fabric& fabric);
// Likewise, for any rows and columns, which must be ascending.
Routes Align(const Routes& routes, std::span<const Guid> switches,
             std::vector<Destination> destinations);

// A switch's linear forwarding table.
struct Table {
  Guid node{};
  std::vector<PortNum> by_lid;  // LIDs past the end have no route.
  bool complete = true;         // False if part of it could not be read.

  friend bool operator==(const Table&, const Table&) = default;
};

// The LID that each destination answers to, or 0 if it has none. A remembered port loses its LID
// to a present one.
std::vector<Lid> LidsOf(const Fabric& fabric, std::span<const Destination> destinations);

// Translates by the fabric's LIDs. The routes are aligned; a present switch with no complete table
// is unread.
Routes RoutesFromTables(const Fabric& fabric, std::span<const Table> tables);

// One entry of one table, taking a new value.
struct Write {
  std::uint32_t column = 0;
  Row row = 0;
  PortNum port = kNoRoute;

  friend auto operator<=>(const Write&, const Write&) = default;
};

// The writes that turn `from` into `to`, which has the same shape. Ascending.
std::vector<Write> Difference(const Routes& from, const Routes& to);
// Returns `routes` after `writes`, which are grouped by column.
Routes Apply(Routes routes, std::span<const Write> writes);

}  // namespace mapperd
