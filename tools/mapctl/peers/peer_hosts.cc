// mapctl hosts for a peer cluster. This cluster's own hosts are passed on to RunHosts.
#include "fmt/format.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/peers/peers.h"

namespace mapperd::mapctl {
namespace {

using requests::HostTable;

const char* StateOf(const HostTable::Host& host) {
  return EnumName(host.state, {"unknown", "up", "down", "drained"});
}

Json HostJson(const HostTable::Host& host) {
  const auto port_json = [](const HostTable::Port& port) {
    return Json{{"guid", Guid{port.guid}},
                {"device", port.device},
                {"port", port.number},
                {"lid", ToJson(Lid{port.lid})},
                {"state", EnumName(port.state, {"unknown", "Down", "Init", "Armed", "Active"})}};
  };
  const auto address_json = [](const HostTable::Address& address) {
    return Json{{"interface", address.interface},
                {"address", address.text},
                {"prefix_length", address.prefix_length},
                {"network", EnumName(address.network, {"other", "fabric", "other subnet"})}};
  };
  return {{"name", host.name},
          {"state", StateOf(host)},
          {"present", host.state != layout::kHostDown},
          {"has_agent", host.has_agent},
          {"ports", ArrayOf(host.ports, port_json)},
          {"addresses", ArrayOf(host.addresses, address_json)}};
}

void PrintHosts(const std::string& cluster, const std::vector<HostTable::Host>& hosts) {
  TextTable table;
  table.Head({"HOST", "STATE", "PORTS", "ADDRESSES"});
  for (const HostTable::Host& host : hosts) {
    std::vector<std::string> ports, addresses;
    ports.reserve(host.ports.size());
    addresses.reserve(host.addresses.size());
    for (const HostTable::Port& port : host.ports) ports.push_back(ToString(Guid{port.guid}));
    for (const HostTable::Address& address : host.addresses) {
      addresses.push_back(
          fmt::format("{} {}/{}", address.interface, address.text, address.prefix_length));
    }
    if (addresses.empty()) addresses = {host.has_agent ? "none" : "unknown: no agent"};
    table.Add(cluster + '/' + host.name, StateOf(host), fmt::to_string(fmt::join(ports, ",")),
              fmt::to_string(fmt::join(addresses, ", ")));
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
    PrintJson(
        {{"cluster", table.cluster}, {"epoch", table.epoch}, {"hosts", ArrayOf(hosts, HostJson)}});
  } else {
    PrintHosts(table.cluster, hosts);
  }
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
