// mapctl peers, which asks each peer cluster for its epoch and its number of hosts, and mapctl
// hosts for a peer cluster. This cluster's own hosts are passed on to RunHosts.
#include "tools/mapctl/peers/peers.h"

#include <future>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/base/run_dir.h"
#include "core/util/spelling.h"
#include "fmt/format.h"
#include "tools/mapctl/commands.h"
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

// Returns the peer's name as this site lists it. `typed` may be in any letter case.
std::optional<std::string> FindPeer(const std::string& typed) {
  for (std::string& name : PeerNames()) {
    if (absl::EqualsIgnoreCase(name, typed)) return std::move(name);
  }
  return std::nullopt;
}

struct PeerProbe {
  requests::ListedPeer peer;
  requests::Reply outcome;
  requests::HostPage head;

  const char* state() const {
    return outcome.ok() ? "up" : outcome.code == requests::Code::kNotPeer ? "refused" : "failed";
  }
};

// Asks all peers in parallel, so that several silent peers take no longer than one.
std::vector<PeerProbe> ProbeAll(const std::vector<requests::ListedPeer>& peers) {
  std::vector<PeerProbe> probes(peers.size());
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

Json ProbeJson(const PeerProbe& probe) {
  const std::vector<std::string> candidates = absl::StrSplit(probe.peer.candidates, ',');
  const bool is_up = probe.outcome.ok();
  return {{"name", probe.peer.name},
          {"candidates", candidates},
          {"state", probe.state()},
          {"epoch", is_up ? Json(probe.head.epoch) : Json()},
          {"hosts", is_up ? Json(probe.head.total) : Json()},
          {"cause", TextOrNull(probe.outcome.body)}};
}

using requests::HostTable;

const char* PeerHostState(const HostTable::Host& host) {
  return EnumName(host.state, {"unknown", "up", "down", "drained"});
}

Json PeerHostJson(const HostTable::Host& host) {
  const auto port_json = [](const HostTable::Port& port) {
    return Json{{"guid", Guid{port.guid}},
                {"device", port.device},
                {"port", port.number},
                {"lid", Lid{port.lid}},
                {"state", EnumName(port.state, {"unknown", "Down", "Init", "Armed", "Active"})}};
  };
  const auto address_json = [](const HostTable::Address& address) {
    return Json{{"interface", address.interface},
                {"address", address.text},
                {"prefix_length", address.prefix_length},
                {"network", EnumName(address.network, {"other", "fabric", "other subnet"})}};
  };
  return {{"name", host.name},
          {"state", PeerHostState(host)},
          {"present", host.state != layout::kHostDown},
          {"has_agent", host.has_agent},
          {"ports", ArrayOf(host.ports, port_json)},
          {"addresses", ArrayOf(host.addresses, address_json)}};
}

void PrintPeerHosts(const std::string& cluster, const std::vector<HostTable::Host>& hosts) {
  const auto port_text = [](const HostTable::Port& port) { return ToString(Guid{port.guid}); };
  const auto address_text = [](const HostTable::Address& address) {
    return fmt::format("{} {}/{}", address.interface, address.text, address.prefix_length);
  };
  TextTable table({"HOST", "STATE", "PORTS", "ADDRESSES"});
  for (const HostTable::Host& host : hosts) {
    std::string addresses = Join(host.addresses, ", ", address_text);
    if (addresses.empty()) addresses = host.has_agent ? "none" : "unknown: no agent";
    table.Add(cluster + '/' + host.name, PeerHostState(host), Join(host.ports, ",", port_text),
              addresses);
  }
  table.Print();
}

// Returns the peer if the first word is "PEER/HOST". A local host's name may contain '/' too.
std::optional<std::string> PeerNamedIn(const Options& options) {
  if (!options.file.empty() || options.words.empty()) return std::nullopt;
  const std::string& word = options.words.front();
  if (word.find('/') == word.npos) return std::nullopt;
  return FindPeer(word.substr(0, word.find('/')));
}

}  // namespace

requests::PeerQuery NewPeerQuery() { return {RunDir(), -1}; }

const char* EnumName(std::uint32_t value, std::initializer_list<const char*> names) {
  return value < names.size() ? std::data(names)[value] : "unknown";
}

std::string SuggestHost(const requests::HostTable& table, const std::string& word) {
  const auto names = table.hosts | std::views::transform(&requests::HostTable::Host::name);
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
  const std::vector<PeerProbe> probes = ProbeAll(peers);
  TextTable table({"PEER", "STATE", "EPOCH", "HOSTS", "CANDIDATES", "CAUSE"});

  for (const PeerProbe& probe : probes) {
    const auto known = [&](std::uint64_t n) {
      return TextTable::Figure{probe.outcome.ok() ? fmt::to_string(n) : "-"};
    };
    table.Add(probe.peer.name,
              Styled(probe.outcome.ok() ? Style::kGood : Style::kBad, probe.state()),
              known(probe.head.epoch), known(probe.head.total), probe.peer.candidates,
              probe.outcome.body);
  }
  if (options.json) {
    PrintJson({{"peers", ArrayOf(probes, ProbeJson)}});
  } else {
    probes.empty() ? PrintLine("This site lists no peer.") : table.Print();
  }
  const bool are_up = std::ranges::all_of(probes, &requests::Reply::ok, &PeerProbe::outcome);
  return are_up ? ExitCode::kOk : ExitCode::kFinding;
}

Result RunAnyHosts(const HostsOptions& options) {
  const std::optional<std::string> cluster =
      options.cluster ? options.cluster : PeerNamedIn(options);
  if (!cluster) {
    Result own = RunHosts(options);
    if (!absl::IsNotFound(own.status()) || options.words.empty() || !options.file.empty())
      return own;
    const std::size_t slash = options.words[0].find('/');
    const std::string typed = options.words[0].substr(0, slash);
    const std::string hint = slash == typed.npos ? "" : SuggestPeer(typed);
    return hint.empty() ? std::move(own)
                        : absl::NotFoundError(fmt::format("there is no peer '{}'{}", typed, hint));
  }
  const Progress progress("asking cluster " + *cluster);
  HostTable table;
  const requests::Reply got = NewPeerQuery().FetchHosts(*cluster, table);
  if (!got.ok()) return absl::UnavailableError(got.body + SuggestPeer(*cluster));
  std::vector<HostTable::Host> hosts;
  for (const std::string& word : options.words) {
    const std::optional<std::uint32_t> found = FindHost(table, word);
    if (!found) {
      return absl::NotFoundError(fmt::format("cluster {} has no host '{}'{}", table.cluster, word,
                                             SuggestHost(table, word)));
    }
    hosts.push_back(table.hosts[*found]);
  }
  if (options.words.empty()) hosts = std::move(table.hosts);
  if (options.json) {
    PrintJson(With(JSON_OF(table, cluster, epoch), {{"hosts", ArrayOf(hosts, PeerHostJson)}}));
  } else {
    PrintPeerHosts(table.cluster, hosts);
  }
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
