// mapctl peers: asks each peer cluster for its epoch and its number of hosts.
#include "tools/mapctl/peers/peers.h"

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

// Empty if the daemon does not answer.
std::vector<std::string> PeerNames() {
  std::vector<requests::ListedPeer> peers;
  NewPeerQuery().ListPeers(peers);
  std::vector<std::string> names(peers.size());
  std::ranges::transform(peers, names.begin(), &requests::ListedPeer::name);
  return names;
}

struct Probe {
  requests::ListedPeer peer;
  requests::Reply outcome;
  requests::HostPage head;

  const char* state() const {
    return outcome.ok() ? "up" : outcome.code == requests::Code::kNotPeer ? "refused" : "failed";
  }
};

// Asks all peers in parallel, so that several silent peers take no longer than one.
std::vector<Probe> ProbeAll(const std::vector<requests::ListedPeer>& peers) {
  std::vector<Probe> probes(peers.size());
  std::vector<std::future<void>> running;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    probes[i].peer = peers[i];
    running.push_back(std::async(std::launch::async, [&probe = probes[i]] {
      probe.outcome = NewPeerQuery().FetchPage(probe.peer.name, layout::kNone, probe.head);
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
          {"cause", TextOrNull(probe.outcome.body)}};
}

}  // namespace

requests::PeerQuery NewPeerQuery() { return {RunDir(), -1}; }

const char* EnumName(std::uint32_t value, std::initializer_list<const char*> names) {
  return value < names.size() ? std::data(names)[value] : "unknown";
}

std::optional<std::string> FindPeer(const std::string& typed) {
  for (std::string& name : PeerNames()) {
    if (absl::EqualsIgnoreCase(name, typed)) return std::move(name);
  }
  return std::nullopt;
}

std::string SuggestHost(const requests::HostTable& table, const std::string& word) {
  std::vector<std::string> names(table.hosts.size());
  std::ranges::transform(table.hosts, names.begin(), &requests::HostTable::Host::name);
  return DidYouMean(word.substr(word.find('/') + 1), names);
}

std::string SuggestPeer(const std::string& cluster) {
  return cluster.empty() || FindPeer(cluster) ? "" : DidYouMean(cluster, PeerNames());
}

Result RunPeers(const Options& options) {
  const Progress progress("asking the peers");
  std::vector<requests::ListedPeer> peers;
  const requests::Reply listed = NewPeerQuery().ListPeers(peers);
  if (!listed.ok()) return absl::UnavailableError(listed.body);
  const std::vector<Probe> probes = ProbeAll(peers);
  TextTable table;
  table.Head({"PEER", "STATE", "EPOCH", "HOSTS", "CANDIDATES", "CAUSE"});
  bool are_up = true;
  for (const Probe& probe : probes) {
    const auto known = [&](std::uint64_t n) {
      return TextTable::Figure{probe.outcome.ok() ? fmt::to_string(n) : "-"};
    };
    table.Add(probe.peer.name,
              Styled(probe.outcome.ok() ? Style::kGood : Style::kBad, probe.state()),
              known(probe.head.epoch), known(probe.head.total), probe.peer.candidates,
              probe.outcome.body);
    are_up = are_up && probe.outcome.ok();
  }
  if (options.json) {
    PrintJson({{"peers", ArrayOf(probes, ProbeJson)}});
  } else {
    probes.empty() ? PrintLine("This site lists no peer.") : table.Print();
  }
  return are_up ? ExitCode::kOk : ExitCode::kFinding;
}

}  // namespace mapperd::mapctl
