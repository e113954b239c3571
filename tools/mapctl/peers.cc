// mapctl peers.
#include "tools/mapctl/peers.h"

#include <future>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/base/run_dir.h"
#include "core/util/spelling.h"
#include "fmt/format.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

// None if the daemon does not say.
std::vector<std::string> PeerNames() {
  std::vector<mapclient::ListedPeer> peers;
  NewInquiry().ListPeers(peers);
  std::vector<std::string> names(peers.size());
  std::ranges::transform(peers, names.begin(), &mapclient::ListedPeer::name);
  return names;
}

struct Probe {
  mapclient::ListedPeer peer;
  mapclient::Outcome outcome;
  mapclient::HostPage head;

  const char* state() const {
    return outcome.ok() ? "up" : outcome.status == MAPC_ERR_CREDENTIAL ? "refused" : "failed";
  }
};

// All at once, so that several silent peers take no longer than one.
std::vector<Probe> ProbeAll(const std::vector<mapclient::ListedPeer>& peers) {
  std::vector<Probe> probes(peers.size());
  std::vector<std::future<void>> running;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    probes[i].peer = peers[i];
    running.push_back(std::async(std::launch::async, [&probe = probes[i]] {
      probe.outcome = NewInquiry().FetchPage(probe.peer.name, MAPC_NONE, probe.head);
    }));
  }
  for (std::future<void>& one : running) one.get();
  return probes;
}

Json ProbeJson(const Probe& probe) {
  const std::vector<std::string> candidates = absl::StrSplit(probe.peer.candidates, ',');
  const bool is_up = probe.outcome.ok();
  return {{"name", probe.peer.name},
          {"candidates", ArrayOf(candidates)},
          {"state", probe.state()},
          {"epoch", is_up ? Json(probe.head.epoch) : Json()},
          {"hosts", is_up ? Json(probe.head.total) : Json()},
          {"cause", TextOrNull(probe.outcome.cause)}};
}

}  // namespace

mapclient::Inquiry NewInquiry() { return {RunDir(), -1}; }

absl::Status ErrorOf(const mapclient::Outcome& outcome) {
  return absl::UnavailableError(outcome.cause);
}

const char* Named(std::uint32_t value, std::initializer_list<const char*> names) {
  return value < names.size() ? std::data(names)[value] : "unknown";
}

std::optional<std::string> FindPeer(const std::string& typed) {
  for (std::string& name : PeerNames()) {
    if (absl::EqualsIgnoreCase(name, typed)) return std::move(name);
  }
  return std::nullopt;
}

std::string SuggestHost(const mapclient::HostTable& table, const std::string& word) {
  std::vector<std::string> names(table.hosts.size());
  std::ranges::transform(table.hosts, names.begin(), &mapclient::HostTable::Host::name);
  return DidYouMean(word.substr(word.find('/') + 1), names);
}

std::string SuggestPeer(const std::string& cluster) {
  return cluster.empty() || FindPeer(cluster) ? "" : DidYouMean(cluster, PeerNames());
}

Result RunPeers(const Options& options) {
  const Progress progress("asking the peers");
  std::vector<mapclient::ListedPeer> peers;
  if (const auto listed = NewInquiry().ListPeers(peers); !listed.ok()) return ErrorOf(listed);
  const std::vector<Probe> probes = ProbeAll(peers);
  TextTable table;
  table.Head({"PEER", "STATE", "EPOCH", "HOSTS", "CANDIDATES", "CAUSE"});
  bool are_up = true;
  for (const Probe& probe : probes) {
    const auto known = [&](std::uint64_t n) {
      return TextTable::Figure{probe.outcome.ok() ? fmt::to_string(n) : "-"};
    };
    table.Add(probe.peer.name, Toned(probe.outcome.ok() ? Tone::kGood : Tone::kBad, probe.state()),
              known(probe.head.epoch), known(probe.head.total), probe.peer.candidates,
              probe.outcome.cause);
    are_up = are_up && probe.outcome.ok();
  }
  if (options.json) {
    PrintJson({{"peers", ArrayOf(probes, ProbeJson)}});
  } else {
    probes.empty() ? PrintLine("This site lists no peer.") : table.Print();
  }
  return are_up ? Verdict::kFine : Verdict::kFinding;
}

}  // namespace mapperd::mapctl
