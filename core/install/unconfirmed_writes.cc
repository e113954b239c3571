#include "core/install/unconfirmed_writes.h"

#include <algorithm>

#include "core/routing/reachability.h"

namespace mapperd::install {
namespace {

// How sure it is that one value of an entry delivers, in ascending order.
enum class Delivery : std::uint8_t {
  kNo,
  kIfOthersAgree,  // A held value with the other held values, or a sent value with those sent.
  kAlways,         // Whichever value each other entry has.
};

// One column in which each switch has either its entry in `held`, or its entry in `sent`. The
// arguments must outlive it.
class UncertainColumn {
 public:
  UncertainColumn(const routing::Graph& graph, routing::Target target, const Entries& held,
                  const Entries& sent)
      : graph_(graph),
        target_(target),
        held_(held),
        sent_(sent),
        with_held_(graph),
        with_sent_(graph),
        with_any_(graph) {
    Follow(held, with_held_);
    Follow(sent, with_sent_);
    // An uncertain entry counts as blank, until both its values are known to deliver always.
    Entries certain = held;
    std::vector<Row> uncertain;
    for (Row row = 0; row < held.size(); ++row) {
      if (held[row] == sent[row]) continue;
      certain[row] = kNoRoute;
      uncertain.push_back(row);
    }
    const auto settle = [&](Row row) {
      if (!AlwaysDelivers(row, held[row]) || !AlwaysDelivers(row, sent[row])) return false;
      certain[row] = held[row];
      return true;
    };
    do {
      Follow(certain, with_any_);
    } while (std::erase_if(uncertain, settle) > 0);
  }

  Delivery WithHeld(Row row) const { return DeliveryOf(row, held_[row], with_held_); }
  Delivery WithSent(Row row) const { return DeliveryOf(row, sent_[row], with_sent_); }

 private:
  void Follow(const Entries& entries, routing::Reachability& result) const {
    result.Compute(entries, target_,
                   [&](Row, routing::Channel channel) { return graph_.IsActive(channel); });
  }

  bool AlwaysDelivers(Row row, PortNum port) const {
    if (row == target_.row) return port == target_.port;
    const routing::Channel channel = graph_.At(row, port);
    return graph_.IsActive(channel) && with_any_.Reaches(graph_.To(channel));
  }

  Delivery DeliveryOf(Row row, PortNum port, const routing::Reachability& with_others) const {
    if (AlwaysDelivers(row, port)) return Delivery::kAlways;
    return with_others.Reaches(row) ? Delivery::kIfOthersAgree : Delivery::kNo;
  }

  const routing::Graph& graph_;
  const routing::Target target_;
  const Entries& held_;
  const Entries& sent_;
  routing::Reachability with_held_;
  routing::Reachability with_sent_;
  routing::Reachability with_any_;
};

}  // namespace

void UnconfirmedWrites::Add(const Routes& sent, const Routes& held, std::span<const Guid> failed) {
  const std::set<Guid> silent(failed.begin(), failed.end());
  for (const Guid node : silent) sent_.try_emplace(node);
  // A wave that was cut short also leaves other switches' entries as they were, but never sent
  // them.
  for (const Write& write : Difference(held, sent)) {
    const Guid node = sent.switches[write.row];
    if (silent.contains(node)) sent_[node][sent.destinations[write.column]] = write.port;
  }
}

std::set<Guid> UnconfirmedWrites::Switches() const {
  std::set<Guid> switches;
  for (const auto& [node, entries] : sent_) switches.insert(node);
  return switches;
}

std::vector<Write> UnconfirmedWrites::AsWrites(const Routes& held) const {
  std::vector<Write> writes;
  for (const auto& [node, entries] : sent_) {
    const auto found = std::ranges::lower_bound(held.switches, node);
    if (found == held.switches.end() || *found != node) continue;
    const auto row = static_cast<Row>(found - held.switches.begin());
    for (const auto& [destination, port] : entries) {
      const std::optional<std::size_t> column = held.IndexOf(destination);
      if (!column || (*held.columns[*column])[row] == port) continue;
      writes.push_back({static_cast<std::uint32_t>(*column), row, port});
    }
  }
  std::ranges::sort(writes);
  return writes;
}

Routes UnconfirmedWrites::Resolve(const Map& map, const Routes& held, const Routes& presumed,
                                  const std::set<Guid>& skipped) const {
  if (AsWrites(held).empty()) return held;
  const Routes before = Align(held, map.fabric);
  const std::vector<Write> writes = AsWrites(before);
  const Routes none_landed = Align(presumed, map.fabric);
  const Routes all_landed = Apply(none_landed, writes);

  const routing::Graph graph(map.fabric);
  const std::vector<routing::Target> targets = routing::TargetsOf(map.fabric, before.destinations);
  std::optional<UncertainColumn> column;
  std::optional<std::uint32_t> computed;
  std::vector<Write> resent;
  for (const Write& write : writes) {
    if (skipped.contains(before.switches[write.row])) continue;
    if (std::exchange(computed, write.column) != write.column) {
      column.emplace(graph, targets[write.column], *none_landed.columns[write.column],
                     *all_landed.columns[write.column]);
    }
    const Delivery with_held = column->WithHeld(write.row);
    const Delivery with_sent = column->WithSent(write.row);
    const bool map_has_held = (*map.routing.routes.columns[write.column])[write.row] ==
                              (*before.columns[write.column])[write.row];
    if (with_held == with_sent ? !map_has_held : with_sent > with_held) resent.push_back(write);
  }
  return Apply(before, resent);
}

bool AgreesWith(const Routes& held, const Routes& last_known) {
  const Routes known = Align(last_known, held.switches, held.destinations);
  return std::ranges::all_of(Difference(known, held),
                             [](const Write& write) { return write.port == kNoRoute; });
}

std::vector<Write> GuessUnreadEntries(const Routes& held, const std::set<Guid>& unread,
                                      const Routes& last_known) {
  if (unread.empty()) return {};
  std::vector<Write> writes = Difference(held, Align(last_known, held.switches, held.destinations));
  std::erase_if(writes, [&](const Write& write) {
    return (*held.columns[write.column])[write.row] != kNoRoute ||
           !unread.contains(held.switches[write.row]);
  });
  return writes;
}

}  // namespace mapperd::install
