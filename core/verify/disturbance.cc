#include "core/verify/disturbance.h"

#include "core/util/check.h"
#include "core/verify/columns.h"

namespace mapperd {
namespace {

using verify::kNoRow;
using verify::Marks;

// Marks on a step of an old route.
constexpr Marks kCut = verify::kFirstFreeMark;  // The port no longer leads to that switch.
constexpr Marks kRewritten = verify::kFirstFreeMark << 1;  // The entry has changed.
constexpr Marks kInactive = verify::kFirstFreeMark << 2;   // The link is up, but not Active.

// A host port that is present and on a switch, both before and after.
struct Host {
  const EndPort* before = nullptr;
  const EndPort* after = nullptr;
  std::size_t group = 0;
};

// Hosts that share one switch before and one switch after, and so share their routes.
struct Group {
  Row before = 0;
  Row after = 0;
  std::uint64_t size = 0;
};

// What became of the routes from one group to one host.
struct RouteChange {
  bool broken = false;
  bool excess = false;
  std::optional<std::uint8_t> moved;  // The first LID offset whose route moved.
};

class Comparison {
 public:
  Comparison(const Fabric& before, const Routes& old, const Fabric& after, const Routes& now)
      : old_(old),
        now_(now),
        before_(before),
        after_(after),
        same_rows_(old.switches == now.switches),
        old_walker_(before_.rows()),
        new_walker_(after_.rows()) {
    MAPPERD_CHECK(IsAligned(old, before));
    MAPPERD_CHECK(IsAligned(now, after));
    for (const Guid node : old.switches) row_after_.push_back(after.RowOf(node).value_or(kNoRow));
    FindRewiredRows();
    GroupHosts(before, after);
  }

  std::span<const Host> hosts() const { return hosts_; }
  std::span<const Group> groups() const { return groups_; }

  // What happened to the routes to `to`, for each group of senders. Empty if none of those routes
  // can have changed.
  std::span<const RouteChange> ChangesTo(const Host& to) {
    changes_.clear();
    const std::size_t old_column = *old_.IndexOf({to.before->guid});
    const std::size_t new_column = *now_.IndexOf({to.after->guid});
    for (int offset = 0; offset < 1 << std::min(to.before->lmc, to.after->lmc); ++offset) {
      const Entries& old = *old_.columns[old_column + offset];
      const Entries& now = *now_.columns[new_column + offset];
      const std::size_t groups = Untouched(to, old, now) ? replugged_groups_ : groups_.size();
      if (groups == 0) continue;
      changes_.resize(groups_.size());
      old_walker_.Forget();
      new_walker_.Forget();
      for (std::size_t group = 0; group < groups; ++group) Classify(group, to, offset, old, now);
    }
    return changes_;
  }

 private:
  // Whether `port` of the old `row` still leads to the same switch, or still leads to no switch.
  bool LeadsAlike(Row row, PortNum port) const {
    if (row_after_[row] == kNoRow) return false;
    const Row was = before_.Out(row, port).to;
    const Row is = after_.Out(row_after_[row], port).to;
    return was == kNoRow ? is == kNoRow : is != kNoRow && is == row_after_[was];
  }

  void FindRewiredRows() {
    rewired_.resize(before_.rows());
    for (Row row = 0; row < before_.rows(); ++row) {
      // This switch has gone. Each link into it counts as rewired at its other end.
      if (row_after_[row] == kNoRow) continue;
      const std::uint32_t width = std::max(before_.Width(row), after_.Width(row_after_[row]));
      for (std::uint32_t port = 1; port < width && !rewired_[row]; ++port) {
        rewired_[row] = !LeadsAlike(row, static_cast<PortNum>(port));
      }
      if (rewired_[row]) rewired_rows_.push_back(row);
    }
  }

  void GroupHosts(const Fabric& before, const Fabric& after) {
    for (const EndPort& end : before.end_ports()) {
      const EndPort* later = verify::IsPresentHost(end) ? after.FindEndPort(end.guid) : nullptr;
      if (later && verify::IsPresentHost(*later) && end.row && later->row) {
        hosts_.push_back({&end, later});
      }
    }
    absl::flat_hash_map<std::pair<Row, Row>, std::size_t> index;
    for (const bool replugged : {true, false}) {
      for (Host& host : hosts_) {
        const Group group = {*host.before->row, *host.after->row};
        if (Replugged(group) != replugged) continue;
        host.group = index.try_emplace({group.before, group.after}, groups_.size()).first->second;
        if (host.group == groups_.size()) groups_.push_back(group);
        ++groups_[host.group].size;
      }
      if (replugged) replugged_groups_ = groups_.size();
    }
  }

  bool Replugged(const Group& group) const { return row_after_[group.before] != group.after; }
  bool Stayed(const Host& host) const {
    return !Replugged(groups_[host.group]) && host.before->switch_port == host.after->switch_port;
  }

  // Whether the route is unchanged from every switch that is in both fabrics.
  bool Untouched(const Host& to, const Entries& old, const Entries& now) const {
    if (!Stayed(to) || (same_rows_ && &old != &now && old != now)) return false;
    for (Row row = 0; !same_rows_ && row < old.size(); ++row) {
      if (row_after_[row] != kNoRow && old[row] != now[row_after_[row]]) return false;
    }
    return std::ranges::all_of(rewired_rows_, [&](Row row) { return LeadsAlike(row, old[row]); });
  }

  void Classify(std::size_t index, const Host& to, std::uint8_t offset, const Entries& old,
                const Entries& now) {
    const Group& group = groups_[index];
    Marks marks = old_walker_.Walk(group.before, [&](Row row) {
      verify::Step step = verify::Forward(before_, row, old[row], *to.before);
      if (row_after_[row] == kNoRow || (rewired_[row] && !LeadsAlike(row, old[row])) ||
          (step.next == kNoRow && !Stayed(to))) {
        step.marks |= kCut;
        return step;
      }
      if (old[row] != now[row_after_[row]]) step.marks |= kRewritten;
      if (after_.AwaitsActivation(row_after_[row], old[row])) step.marks |= kInactive;
      return step;
    });
    if (Replugged(group)) marks |= kCut;
    if (marks == 0 || marks == kInactive) return;

    const bool intact = marks == kRewritten;
    const bool moved = new_walker_.Delivers(after_, now, group.after, *to.after);
    RouteChange& change = changes_[index];
    change.broken |= !intact && (moved || verify::Delivered(marks));
    change.excess |= intact && moved;
    if (moved && !change.moved) change.moved = offset;
  }

  const Routes& old_;
  const Routes& now_;
  const verify::Wiring before_;
  const verify::Wiring after_;
  const bool same_rows_;
  std::vector<Row> row_after_;         // By old row, or kNoRow.
  std::vector<std::uint8_t> rewired_;  // By old row: whether some port leads elsewhere now.
  std::vector<Row> rewired_rows_;
  std::vector<Host> hosts_;
  std::vector<Group> groups_;  // The groups that changed switches come first.
  std::size_t replugged_groups_ = 0;
  verify::Walker old_walker_;
  verify::Walker new_walker_;
  std::vector<RouteChange> changes_;
};

}  // namespace

Disturbance Compare(const Fabric& before, const Routes& old, const Fabric& after,
                    const Routes& now) {
  Comparison comparison(before, old, after, now);
  Disturbance total;
  for (const Host& to : comparison.hosts()) {
    const std::span<const RouteChange> changes = comparison.ChangesTo(to);
    for (std::size_t group = 0; group < changes.size(); ++group) {
      const std::uint64_t senders = comparison.groups()[group].size - (group == to.group);
      if (changes[group].broken) total.broken += senders;
      if (changes[group].moved) total.moved += senders;
      if (changes[group].excess) total.excess += senders;
    }
  }
  return total;
}

std::vector<MovedPair> MovedPairs(const Fabric& before, const Routes& old, const Fabric& after,
                                  const Routes& now, std::size_t limit) {
  Comparison comparison(before, old, after, now);
  std::vector<MovedPair> pairs;
  for (const Host& to : comparison.hosts()) {
    const std::span<const RouteChange> changes = comparison.ChangesTo(to);
    if (changes.empty()) continue;
    for (const Host& from : comparison.hosts()) {
      if (pairs.size() == limit) return pairs;
      const RouteChange& change = changes[from.group];
      if (&from == &to || !change.moved) continue;
      pairs.push_back({from.after->guid, {to.after->guid, *change.moved}, change.excess});
    }
  }
  return pairs;
}

}  // namespace mapperd
