#include "core/verify/pair_counts.h"

#include <algorithm>
#include <array>

#include "core/verify/columns.h"

namespace mapperd::verify {
namespace {

constexpr Marks kUnread = kFirstFreeMark;

enum class Delivery : std::uint8_t { kDelivered, kUnknown, kUnreachable };  // Best first.

// A number of present end ports.
struct Ports {
  std::uint32_t hosts = 0;
  std::uint32_t others = 0;

  std::uint32_t& CountFor(const EndPort& end) { return IsPresentHost(end) ? hosts : others; }
  // With `host_pairs`, how many of these ports make a host-to-host pair with `to`. Otherwise, how
  // many make any other kind of pair.
  std::uint32_t PairedWith(const EndPort& to, bool host_pairs) const {
    if (IsPresentHost(to)) return host_pairs ? hosts : others;
    return host_pairs ? 0 : hosts + others;
  }
};

// A present end port whose columns must be walked.
struct Suspect {
  const EndPort* end = nullptr;
  std::size_t first_column = 0;
  std::array<Ports, 3> senders{};  // Indexed by Delivery.
};

// Labels each row with its connected component.
std::vector<Row> FindComponents(const Wiring& wiring) {
  std::vector<Row> component(wiring.rows(), kNoRow);
  std::vector<Row> queue;
  for (Row root = 0; root < wiring.rows(); ++root) {
    if (component[root] != kNoRow) continue;
    component[root] = root;
    queue = {root};
    for (std::size_t done = 0; done < queue.size(); ++done) {
      for (const IncomingChannel& incoming : wiring.Incoming(queue[done])) {
        if (incoming.from == kNoRow || component[incoming.from] != kNoRow) continue;
        component[incoming.from] = root;
        queue.push_back(incoming.from);
      }
    }
  }
  return component;
}

class PairCounter {
 public:
  PairCounter(const Fabric& fabric, const Routes& routes, const Wiring& wiring)
      : fabric_(fabric),
        routes_(routes),
        wiring_(wiring),
        component_(FindComponents(wiring)),
        unread_(wiring.rows()),
        at_row_(wiring.rows()),
        in_component_(wiring.rows()) {
    for (const Guid node : routes.unread) unread_[*fabric.RowOf(node)] = true;
    for (const EndPort& end : fabric.end_ports()) {
      if (!end.present || !end.row) continue;
      ++at_row_[*end.row].CountFor(end);
      ++in_component_[component_[*end.row]].CountFor(end);
    }
  }

  void CountConnected(Report& report) const {
    std::uint64_t hosts = 0;
    for (const EndPort& to : fabric_.end_ports()) {
      if (!to.present) continue;
      hosts += IsPresentHost(to);
      if (!to.row) {
        const EndPort* peer = fabric_.FindEndPort(fabric_.Find(*fabric_.Find(to.id)->peer)->guid);
        report.hosts.connected += peer && peer->present && Connected(*peer, to);
        continue;
      }
      Ports senders = in_component_[component_[*to.row]];
      --senders.CountFor(to);
      report.hosts.connected += senders.PairedWith(to, true);
      report.others.connected += senders.PairedWith(to, false);
    }
    report.partitioned = hosts * (hosts - 1) - report.hosts.connected;
    if (report.partitioned == 0) return;
    const EndPort& from = *std::ranges::find_if(fabric_.end_ports(), IsPresentHost);
    for (const EndPort& to : fabric_.end_ports()) {
      if (!IsPresentHost(to) || &to == &from || Connected(from, to)) continue;
      report.partition_example = {from.guid, to.guid};
      return;
    }
  }

  void CountSenders(std::span<Suspect> suspects) const {
    Walker walker(wiring_.rows());
    std::vector<Delivery> deliveries;
    for (Suspect& suspect : suspects) {
      Classify(suspect, walker, deliveries);
      for (Row row = 0; row < wiring_.rows(); ++row) {
        if (deliveries[row] == Delivery::kDelivered) continue;
        Ports& senders = suspect.senders[Raw(deliveries[row])];
        senders.hosts += at_row_[row].hosts;
        senders.others += at_row_[row].others;
        if (row == suspect.end->row) --senders.CountFor(*suspect.end);
      }
    }
  }

  // The first pair of the given kind whose packets to the suspect have this outcome. There must be
  // such a pair.
  Failure Example(const Suspect& suspect, bool host_pair, Delivery delivery) const {
    Walker walker(wiring_.rows());
    std::vector<Delivery> deliveries;
    Classify(suspect, walker, deliveries);
    const EndPort& from = *std::ranges::find_if(fabric_.end_ports(), [&](const EndPort& end) {
      return end.present && end.row && &end != suspect.end && deliveries[*end.row] == delivery &&
             (IsPresentHost(end) && IsPresentHost(*suspect.end)) == host_pair;
    });
    for (Destination to = {suspect.end->guid};; ++to.offset) {
      const Route route = Trace(fabric_, routes_, from, to);
      if (route.ending == Ending::kDelivered) continue;
      if (route.ending == Ending::kUnknown && delivery != Delivery::kUnknown) continue;
      return {from.guid, to, route.ending, {route.hops.back().node, route.hops.back().out}};
    }
  }

 private:
  bool Connected(const EndPort& a, const EndPort& b) const {
    if (a.row && b.row) return component_[*a.row] == component_[*b.row];
    return !a.row && fabric_.Find(a.id)->peer == b.id;
  }

  // Sets what happens to packets from each row, taking the worst over the suspect's LIDs. A row
  // that no cables connect to the suspect counts as delivered, since the routes are not at fault.
  void Classify(const Suspect& suspect, Walker& walker, std::vector<Delivery>& deliveries) const {
    const EndPort& to = *suspect.end;
    deliveries.assign(wiring_.rows(), Delivery::kDelivered);
    for (int offset = 0; offset < 1 << to.lmc; ++offset) {
      const Entries& entries = *routes_.columns[suspect.first_column + offset];
      const auto step = [&](Row row) {
        if (entries[row] == kNoRoute && unread_[row]) return Step{.marks = kUnread};
        return Forward(wiring_, row, entries[row], to);
      };
      walker.Forget();
      for (Row row = 0; row < wiring_.rows(); ++row) {
        const Marks marks =
            component_[row] == component_[*to.row] ? walker.Walk(row, step) : Marks{0};
        if (marks == 0) continue;
        deliveries[row] = std::max(deliveries[row],
                                   marks == kUnread ? Delivery::kUnknown : Delivery::kUnreachable);
      }
    }
  }

  const Fabric& fabric_;
  const Routes& routes_;
  const Wiring& wiring_;
  std::vector<Row> component_;
  std::vector<bool> unread_;
  std::vector<Ports> at_row_;
  std::vector<Ports> in_component_;
};

std::vector<Suspect> FindSuspects(const Fabric& fabric, const Routes& routes,
                                  const std::vector<bool>& known_to_deliver) {
  const std::vector<const EndPort*> owners = OwnersOfColumns(fabric);
  std::vector<Suspect> suspects;
  for (std::size_t column = 0; column < owners.size(); ++column) {
    if (known_to_deliver[column] || !owners[column]->present) continue;
    if (!suspects.empty() && suspects.back().end == owners[column]) continue;
    suspects.push_back({owners[column], column - routes.destinations[column].offset});
  }
  return suspects;
}

}  // namespace

Report CountPairs(const Fabric& fabric, const Routes& routes, const Wiring& wiring,
                  const std::vector<bool>& known_to_deliver, ParallelFor parallel) {
  const PairCounter counter(fabric, routes, wiring);
  Report report;
  counter.CountConnected(report);

  std::vector<Suspect> suspects = FindSuspects(fabric, routes, known_to_deliver);
  InBatches(parallel, std::span(suspects),
            [&](std::span<Suspect> batch) { counter.CountSenders(batch); });
  for (const bool host_pairs : {true, false}) {
    Pairs& pairs = host_pairs ? report.hosts : report.others;
    for (const Delivery delivery : {Delivery::kUnreachable, Delivery::kUnknown}) {
      const std::size_t enough = pairs.examples.size() + kMaxExamples;
      for (const Suspect& suspect : suspects) {
        const auto count = suspect.senders[Raw(delivery)].PairedWith(*suspect.end, host_pairs);
        (delivery == Delivery::kUnknown ? pairs.unknown : pairs.unreachable) += count;
        if (count == 0 || pairs.examples.size() == enough) continue;
        pairs.examples.push_back(counter.Example(suspect, host_pairs, delivery));
      }
    }
  }
  return report;
}

}  // namespace mapperd::verify
