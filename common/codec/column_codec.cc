#include "common/codec/column_codec.h"

#include <algorithm>
#include <cstring>

#include "proto/map.pb.h"

namespace mapperd::codec {
namespace {

// Goes through the base map's columns, reshaped to have the rows of the next map.
class BaseColumns {
 public:
  BaseColumns(const Routing& from, const Routes& to)
      : from_(from),
        same_rows_(from.routes.switches == to.switches),
        blank_(MakeColumn(Entries(to.switches.size(), kNoRoute))) {
    const std::vector<Guid>& old_rows = from.routes.switches;
    for (Row row = 0, old = 0; !same_rows_ && row < to.switches.size(); ++row) {
      while (old < old_rows.size() && old_rows[old] < to.switches[row]) ++old;
      if (old == old_rows.size() || old_rows[old] != to.switches[row]) continue;
      if (runs_.empty() || runs_.back().row + runs_.back().length != row ||
          runs_.back().old_row + runs_.back().length != old) {
        runs_.push_back({row, old, 0});
      }
      ++runs_.back().length;
    }
  }

  // Destinations must come in ascending order.
  void MoveTo(Destination destination) {
    const std::vector<Destination>& old = from_.routes.destinations;
    while (index_ < old.size() && old[index_] < destination) ++index_;
    route_ = &blank_;
    home_ = nullptr;
    if (index_ == old.size() || old[index_] != destination) return;
    const Column& route = from_.routes.columns[index_];
    route_ = Reshape(route, reshaped_route_);
    if (index_ >= from_.homes.size()) return;
    home_ = from_.homes[index_] == route ? route_ : Reshape(from_.homes[index_], reshaped_home_);
  }
  const Column& route() const { return *route_; }
  Column home_or(const Column& other) const { return home_ ? *home_ : other; }

 private:
  struct Run {
    Row row, old_row, length;
  };

  const Column* Reshape(const Column& column, Column& holder) const {
    if (same_rows_) return &column;
    Entries entries = *blank_;
    for (const Run& run : runs_) {
      std::copy_n(&(*column)[run.old_row], run.length, &entries[run.row]);
    }
    holder = MakeColumn(std::move(entries));
    return &holder;
  }

  const Routing& from_;
  bool same_rows_;
  Column blank_;
  std::vector<Run> runs_;  // The rows that both maps have.
  std::size_t index_ = 0;
  const Column* route_ = nullptr;
  const Column* home_ = nullptr;
  Column reshaped_route_;
  Column reshaped_home_;
};

// Lists only the entries that differ. Returns false if listing the whole column would be shorter.
bool EncodeSparse(const Entries& before, const Entries& after, v1::ColumnChange& message) {
  if (before.size() != after.size()) return false;
  constexpr std::size_t kStride = 32;  // Equal stretches are skipped this many entries at a time.
  std::string& ports = *message.mutable_ports();
  std::size_t last = 0;
  for (std::size_t start = 0; start < after.size(); start += kStride) {
    const std::size_t end = std::min(start + kStride, after.size());
    if (end - start == kStride && std::memcmp(&before[start], &after[start], kStride) == 0) {
      continue;
    }
    for (std::size_t row = start; row < end; ++row) {
      if (before[row] == after[row]) continue;
      message.add_row_steps(row - std::exchange(last, row));
      ports.push_back(static_cast<char>(after[row]));
    }
    if (ports.size() > after.size() / 4) return false;
  }
  return true;
}

void EncodeEntries(const Entries& before, const Entries& after, v1::ColumnChange& message) {
  if (EncodeSparse(before, after, message)) return;
  message.clear_row_steps();
  message.mutable_ports()->assign(reinterpret_cast<const char*>(after.data()), after.size());
}

// Returns null if the message does not fit the column.
Column DecodeEntries(const Entries& before, const v1::ColumnChange& message) {
  const std::span ports(reinterpret_cast<const PortNum*>(message.ports().data()),
                        message.ports().size());
  if (message.row_steps().empty()) {
    return ports.size() == before.size() ? MakeColumn({ports.begin(), ports.end()}) : nullptr;
  }
  if (std::cmp_not_equal(ports.size(), message.row_steps_size())) return nullptr;
  Entries entries = before;
  std::size_t row = 0;
  for (int i = 0; i < message.row_steps_size(); ++i) {
    row += message.row_steps(i);
    if (row >= entries.size()) return nullptr;
    entries[row] = ports[i];
  }
  return MakeColumn(std::move(entries));
}

// Reads the ColumnChange messages, one message ahead.
class ColumnChangeReader {
 public:
  ColumnChangeReader(MessageReader& reader, std::size_t count) : reader_(reader), left_(count) {
    Pop();
  }

  // Applies the next change to `before` if the change is for `column`, and otherwise returns
  // `before`. For a home, `route` is the column's new route. For a route, `route` is null.
  Column Apply(std::size_t column, const Column& before, const Column* route) {
    if (!pending_ || column_ != column || next_.home() != (route != nullptr)) return before;
    Column after = route && next_.as_route() ? *route : DecodeEntries(*before, next_);
    if (!after) return before;  // The change stays pending, so Finish() fails.
    Pop();
    return after;
  }

  absl::Status Finish() const {
    return pending_ ? Damaged("a column does not fit the fabric") : status_;
  }

 private:
  void Pop() {
    pending_ = left_ > 0 && (status_ = reader_.Next(next_)).ok();
    if (!pending_) return;
    --left_;
    column_ += next_.column_step();
  }

  MessageReader& reader_;
  std::size_t left_;
  v1::ColumnChange next_;
  bool pending_ = false;
  std::size_t column_ = 0;
  absl::Status status_;
};

}  // namespace

std::size_t EncodeColumns(const Routing& from, const Routing& to, std::string& body) {
  BaseColumns base(from, to.routes);
  v1::ColumnChange message;
  std::size_t count = 0;
  std::size_t last = 0;
  const auto append = [&](std::size_t column) {
    message.set_column_step(column - std::exchange(last, column));
    Append(message, body);
    message.Clear();
    ++count;
  };
  for (std::size_t column = 0; column < to.routes.columns.size(); ++column) {
    base.MoveTo(to.routes.destinations[column]);
    const Column& route = to.routes.columns[column];
    if (!SameColumn(base.route(), route)) {
      EncodeEntries(*base.route(), *route, message);
      append(column);
    }
    if (column >= to.homes.size() || SameColumn(base.home_or(route), to.homes[column])) continue;
    message.set_home(true);
    message.set_as_route(SameColumn(route, to.homes[column]));
    if (!message.as_route()) EncodeEntries(*base.home_or(route), *to.homes[column], message);
    append(column);
  }
  return count;
}

absl::Status DecodeColumns(const Routing& from, std::size_t count, bool has_homes,
                           MessageReader& reader, Routing& to) {
  BaseColumns base(from, to.routes);
  ColumnChangeReader changes(reader, count);
  for (std::size_t column = 0; column < to.routes.destinations.size(); ++column) {
    base.MoveTo(to.routes.destinations[column]);
    Column route = changes.Apply(column, base.route(), nullptr);
    if (has_homes) {
      Column home = changes.Apply(column, base.home_or(route), &route);
      if (SameColumn(route, home)) {  // Share one pointer, if possible one that the base holds.
        if (route == base.route()) home = route;
        route = home;
      }
      to.homes.push_back(std::move(home));
    }
    to.routes.columns.push_back(std::move(route));
  }
  return changes.Finish();
}

}  // namespace mapperd::codec
