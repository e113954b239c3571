#include "core/verify/pair_counts.h"

#include <algorithm>
#include <array>

#include "core/verify/columns.h"
#include "core/verify/walker.h"

namespace mapperd::verify {
namespace {

constexpr Marks kUnread = kFirstFreeMark;

enum class Verdict : std::uint8_t { kDelivered, kUnknown, kUnreachable };  // The worst one holds.

// A number of present end ports.
struct Ports {
  std::uint32_t hosts = 0;
  std::uint32_t others = 0;

  std::uint32_t& Like(const EndPort& end) { return IsPresentHost(end) ? hosts : others; }
  // How many of them, with `to`, make a pair of hosts; or else how many make another pair.
  std::uint32_t PairedWith(const EndPort& to, bool host_pairs) const {
    if (IsPresentHost(to)) return host_pairs ? hosts : others;
    return host_pairs ? 0 : hosts + others;
  }
};

// A present end port whose columns must be walked.
struct Suspect {
  const EndPort* end = nullptr;
  std::size_t first_column = 0;
  std::array<Ports, 3> senders{};  // By verdict.
};

// For each row, a name for the part of the fabric that its cables join.
std::vector<Row> FindIslands(const Wiring& wiring) {
  std::vector<Row> island(wiring.rows(), kNoRow);
  std::vector<Row> queue;
  for (Row root = 0; root < wiring.rows(); ++root) {
    if (island[root] != kNoRow) continue;
    island[root] = root;
    queue = {root};
    for (std::size_t done = 0; done < queue.size(); ++done) {
      for (const Arrival& arrival : wiring.Arrivals(queue[done])) {
        if (arrival.from == kNoRow || island[arrival.from] != kNoRow) continue;
        island[arrival.from] = root;
        queue.push_back(arrival.from);
      }
    }
  }
  return island;
}

class Survey {
 public:
  Survey(const Fabric& fabric, const Routes& routes, const Wiring& wiring)
      : fabric_(fabric),
        routes_(routes),
        wiring_(wiring),
        island_(FindIslands(wiring)),
        unread_(wiring.rows()),
        at_row_(wiring.rows()),
        on_island_(wiring.rows()) {
    for (const Guid node : routes.unread) unread_[*fabric.RowOf(node)] = true;
    for (const EndPort& end : fabric.end_ports()) {
      if (!end.present || !end.row) continue;
      ++at_row_[*end.row].Like(end);
      ++on_island_[island_[*end.row]].Like(end);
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
      Ports senders = on_island_[island_[*to.row]];
      --senders.Like(to);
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
    std::vector<Verdict> verdicts;
    for (Suspect& suspect : suspects) {
      Judge(suspect, walker, verdicts);
      for (Row row = 0; row < wiring_.rows(); ++row) {
        if (verdicts[row] == Verdict::kDelivered) continue;
        Ports& senders = suspect.senders[Raw(verdicts[row])];
        senders.hosts += at_row_[row].hosts;
        senders.others += at_row_[row].others;
        if (row == suspect.end->row) --senders.Like(*suspect.end);
      }
    }
  }

  // The first pair of that kind with that verdict, of which the suspect must have one.
  Failure Example(const Suspect& suspect, bool host_pair, Verdict verdict) const {
    Walker walker(wiring_.rows());
    std::vector<Verdict> verdicts;
    Judge(suspect, walker, verdicts);
    const EndPort& from = *std::ranges::find_if(fabric_.end_ports(), [&](const EndPort& end) {
      return end.present && end.row && &end != suspect.end && verdicts[*end.row] == verdict &&
             (IsPresentHost(end) && IsPresentHost(*suspect.end)) == host_pair;
    });
    for (Destination to = {suspect.end->guid};; ++to.offset) {
      const Route route = Trace(fabric_, routes_, from, to);
      if (route.ending == Ending::kDelivered) continue;
      if (route.ending == Ending::kUnknown && verdict != Verdict::kUnknown) continue;
      return {from.guid, to, route.ending, {route.hops.back().node, route.hops.back().out}};
    }
  }

 private:
  bool Connected(const EndPort& a, const EndPort& b) const {
    if (a.row && b.row) return island_[*a.row] == island_[*b.row];
    return !a.row && fabric_.Find(a.id)->peer == b.id;
  }

  // Sets the verdict on packets from each row. Rows that no cables connect are not blamed.
  void Judge(const Suspect& suspect, Walker& walker, std::vector<Verdict>& verdicts) const {
    const EndPort& to = *suspect.end;
    verdicts.assign(wiring_.rows(), Verdict::kDelivered);
    for (int offset = 0; offset < 1 << to.lmc; ++offset) {
      const Entries& entries = *routes_.columns[suspect.first_column + offset];
      const auto step = [&](Row row) {
        if (entries[row] == kNoRoute && unread_[row]) return Step{.marks = kUnread};
        return Forward(wiring_, row, entries[row], to);
      };
      walker.Forget();
      for (Row row = 0; row < wiring_.rows(); ++row) {
        const Marks marks = island_[row] == island_[*to.row] ? walker.Walk(row, step) : Marks{0};
        if (marks == 0) continue;
        verdicts[row] =
            std::max(verdicts[row], marks == kUnread ? Verdict::kUnknown : Verdict::kUnreachable);
      }
    }
  }

  const Fabric& fabric_;
  const Routes& routes_;
  const Wiring& wiring_;
  std::vector<Row> island_;
  std::vector<bool> unread_;
  std::vector<Ports> at_row_;
  std::vector<Ports> on_island_;
};

std::vector<Suspect> FindSuspects(const Fabric& fabric, const Routes& routes,
                                  const std::vector<bool>& sound) {
  const std::vector<const EndPort*> owners = OwnersOfColumns(fabric);
  std::vector<Suspect> suspects;
  for (std::size_t column = 0; column < owners.size(); ++column) {
    if (sound[column] || !owners[column]->present) continue;
    if (!suspects.empty() && suspects.back().end == owners[column]) continue;
    suspects.push_back({owners[column], column - routes.destinations[column].offset});
  }
  return suspects;
}

}  // namespace

Report CountPairs(const Fabric& fabric, const Routes& routes, const Wiring& wiring,
                  const std::vector<bool>& sound, ParallelFor parallel) {
  const Survey survey(fabric, routes, wiring);
  Report report;
  survey.CountConnected(report);

  std::vector<Suspect> suspects = FindSuspects(fabric, routes, sound);
  InBatches(parallel, std::span(suspects),
            [&](std::span<Suspect> batch) { survey.CountSenders(batch); });
  for (const bool host_pairs : {true, false}) {
    Pairs& pairs = host_pairs ? report.hosts : report.others;
    for (const Verdict verdict : {Verdict::kUnreachable, Verdict::kUnknown}) {
      const std::size_t enough = pairs.examples.size() + kMaxExamples;
      for (const Suspect& suspect : suspects) {
        const auto count = suspect.senders[Raw(verdict)].PairedWith(*suspect.end, host_pairs);
        (verdict == Verdict::kUnknown ? pairs.unknown : pairs.unreachable) += count;
        if (count == 0 || pairs.examples.size() == enough) continue;
        pairs.examples.push_back(survey.Example(suspect, host_pairs, verdict));
      }
    }
  }
  return report;
}

}  // namespace mapperd::verify
