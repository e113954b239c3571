#include "tools/mapctl/prove/proof.h"

#include <algorithm>
#include <map>

#include "fmt/format.h"

namespace mapperd::prove {
namespace {

using enum Network;

// A launcher's own messages take up to this many bytes. If the job's data was missed, they are all
// that is seen, and they must not decide the result.
constexpr std::uint64_t kLauncherBytes = 1'000'000;

bool OverOnePercent(std::uint64_t part, std::uint64_t whole) { return part > whole / 100; }

std::uint64_t SaturatingMinus(std::uint64_t from, std::uint64_t taken) {
  return from - std::min(from, taken);
}

void Widen(CounterSpan& span, const CounterSpan& other) {
  span = {std::min(span.first, other.first), std::max(span.last, other.last)};
}

void Merge(Evidence& host, Evidence more) {
  host.own += more.own;
  host.own_before += more.own_before;
  host.shared += more.shared;
  host.shared_before += more.shared_before;
  for (auto& [name, use] : more.ports) {
    PortUse& port = host.ports.try_emplace(name, use).first->second;
    Widen(port.sent, use.sent);
    Widen(port.ip_bytes, use.ip_bytes);
    Widen(port.ip_packets, use.ip_packets);
    port.ours.merge(use.ours);
    port.others.merge(use.others);
  }
  for (const auto& [name, use] : more.interfaces) {
    Widen(host.interfaces.try_emplace(name, use).first->second.sent, use.sent);
  }
  host.notes.merge(more.notes);
  host.gaps.merge(more.gaps);
}

void AddPort(HostTraffic& row, const std::string& name, const PortUse& port) {
  const std::uint64_t sent = port.sent.Growth();
  std::uint64_t bytes = 0;
  bool carried_ip = false;
  if (port.is_soft) {
    // Soft-RoCE counts only packets. Estimate their bytes from the interface under the port.
    const std::uint64_t packets = port.ip_packets.Growth();
    const double part = packets > sent ? static_cast<double>(sent) / packets : 1;
    bytes = sent == 0 ? 0 : static_cast<std::uint64_t>(port.ip_bytes.Growth() * part);
    constexpr int kInFlight = 2;  // Counted by the interface, and not yet by the port.
    carried_ip = OverOnePercent(SaturatingMinus(packets, sent + kInFlight), packets);
  } else {
    // IPoIB's own counters leave out InfiniBand's headers, so some of its traffic stays in.
    bytes = SaturatingMinus(sent, port.ip_bytes.Growth());
    carried_ip = OverOnePercent(port.ip_bytes.Growth() / 10, bytes);
  }
  if (bytes == 0) return;
  const bool has_other_users = !std::ranges::includes(port.ours, port.others);
  (has_other_users || carried_ip ? row.shared : row.own)[kRdma] += bytes;
  if (has_other_users) {
    row.notes.insert(fmt::format("others have queue pairs on {}", name));
  } else if (carried_ip) {
    row.notes.insert(fmt::format("{} also carried IP", name));
  }
}

HostTraffic TrafficOf(const Evidence& host) {
  HostTraffic row{.host = host.host,
                  .own = host.own,
                  .shared = host.shared,
                  .notes = host.notes,
                  .gaps = host.gaps};
  Bytes counted;
  for (const auto& [name, use] : host.interfaces) counted[use.network] += use.sent.Growth();
  for (const Network network : kNetworks) {
    row.shared[network] =
        std::max(row.shared[network], SaturatingMinus(counted[network], row.own[network]));
  }
  for (const auto& [name, port] : host.ports) AddPort(row, name, port);
  return row;
}

// Returns the ranges of ranks that sent no report, such as "2-3" and "7".
std::vector<std::string> SilentRanks(std::span<const Evidence> evidence) {
  // How many reports each rank sent, by the size of its launch. A script may launch several times.
  std::map<std::uint32_t, std::map<std::uint32_t, int>> heard;
  for (const Evidence& one : evidence) {
    if (one.ranks != 0) ++heard[one.ranks][one.rank];
  }
  std::vector<std::string> ranges;
  for (auto& [size, ranks] : heard) {
    int launches = 0;
    for (const auto& [rank, count] : ranks) launches = std::max(launches, count);
    ranks[size] = launches;
    std::uint32_t next = 0;
    for (const auto& [rank, count] : ranks) {
      if (count < launches) continue;
      if (rank == next + 1) ranges.push_back(fmt::format("{}", next));
      if (rank > next + 1) ranges.push_back(fmt::format("{}-{}", next, rank - 1));
      next = rank + 1;
    }
  }
  return ranges;
}

void Conclude(Proof& proof, bool leaves_out_past) {
  const Bytes& own = proof.total.own;
  const Bytes& shared = proof.total.shared;
  const std::uint64_t whole_at_best = own.Sum() + shared[kRdma] + shared[kIpoib];
  const std::uint64_t at_worst = own[kEthernet] + shared[kEthernet];
  const std::uint64_t whole_at_worst = own.Sum() + shared[kEthernet];
  const auto percent = [](std::uint64_t part, std::uint64_t whole) {
    return fmt::format("{:.2f}%", part == 0 ? 0 : 100.0 * part / whole);
  };
  const bool has_gaps =
      std::ranges::any_of(proof.rows, [](const HostTraffic& row) { return !row.gaps.empty(); });
  const bool is_over = OverOnePercent(own[kEthernet], whole_at_best);
  const bool is_partial = has_gaps || leaves_out_past;
  if (is_over && (!is_partial || own[kEthernet] > kLauncherBytes)) {
    proof.conclusion = Conclusion::kEthernet;
    proof.reason =
        fmt::format("Ethernet carried {}{} of the {}, which is over 1%",
                    shared.Sum() > 0 ? "at least " : "", percent(own[kEthernet], whole_at_best),
                    is_partial ? "bytes that were seen" : "job's bytes");
  } else if (has_gaps) {
    proof.reason = "there is no evidence for some or all of the job";
  } else if (is_over) {
    proof.reason = "the job sent too little while it was watched";
  } else if (OverOnePercent(at_worst, whole_at_worst)) {
    proof.reason =
        fmt::format("shared counters leave Ethernet's part between {} and {}",
                    percent(own[kEthernet], whole_at_best), percent(at_worst, whole_at_worst));
  } else if (own.Sum() + shared[kRdma] == 0) {
    proof.reason = "there is no evidence that the job sent anything to another host";
  } else if (own.Sum() == 0) {
    proof.conclusion = Conclusion::kFabric;
    proof.reason =
        "nothing went over Ethernet, but the job's part of the shared RDMA bytes is unknown";
  } else {
    proof.conclusion = Conclusion::kFabric;
    proof.reason = fmt::format(
        "Ethernet carried {}{} of the {}", at_worst > 0 && shared.Sum() > 0 ? "at most " : "",
        percent(at_worst, whole_at_worst), is_partial ? "bytes that were seen" : "job's bytes");
  }
}

}  // namespace

Proof BuildProof(std::span<const Evidence> evidence) {
  std::map<std::string, Evidence> hosts;
  for (const Evidence& one : evidence) {
    Merge(hosts.try_emplace(one.host, Evidence{.host = one.host}).first->second, one);
  }
  Proof proof{.total = {.host = "total"}};
  // What RDMA carried before the watch is unknown, so it would be unfair to count what TCP carried
  // then.
  const bool leaves_out_past = std::ranges::any_of(
      evidence, [](const Evidence& one) { return one.began_late && !one.ports.empty(); });
  std::uint64_t left_out = 0;
  for (const auto& [name, host] : hosts) {
    HostTraffic& row = proof.rows.emplace_back(TrafficOf(host));
    if (!leaves_out_past) {
      row.own += host.own_before;
      row.shared += host.shared_before;
    } else if (host.own_before[kEthernet] > 0) {
      left_out += host.own_before[kEthernet];
      row.notes.insert(fmt::format("{} that went over Ethernet before the watch is left out",
                                   FormatBytes(host.own_before[kEthernet])));
    }
    proof.total.own += row.own;
    proof.total.shared += row.shared;
  }
  if (const auto silent = SilentRanks(evidence); !silent.empty()) {
    proof.rows.push_back(
        {.host = fmt::format("ranks {}", fmt::join(silent, ",")), .gaps = {"no report came"}});
  }
  Conclude(proof, leaves_out_past);
  if (proof.conclusion == Conclusion::kFabric && left_out > kLauncherBytes &&
      OverOnePercent(left_out, left_out + proof.total.own.Sum())) {
    proof.conclusion = Conclusion::kUnproven;
    proof.reason = fmt::format(
        "too little was seen to outweigh the {} that went over Ethernet "
        "before the watch",
        FormatBytes(left_out));
  }
  return proof;
}

std::string FormatBytes(std::uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double amount = bytes / 1000.0;
  const char* prefix = "kMGTPE";
  for (; amount >= 999.5; ++prefix) amount /= 1000;
  return fmt::format("{:.{}f} {}B", amount, amount < 9.995 ? 2 : amount < 99.95 ? 1 : 0, *prefix);
}

}  // namespace mapperd::prove
