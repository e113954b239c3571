// mapctl hostfile: a job's hosts in the order of the fabric, for its launcher.
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/files.h"
#include "core/formats/host_list.h"
#include "tools/mapctl/host_option.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/snapshot.h"

namespace mapperd::mapctl {
namespace {

struct PlacedHost {
  ListedHost listed;
  mapc_place place;
  std::string written;  // Its name in the output.
  std::string problem;  // Empty if a job can use it as it is written.
};

// Null if it is not set, or empty.
const char* Variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? value : nullptr;
}

absl::StatusOr<std::vector<ListedHost>> ReadSlurms(const char* list) {
  auto hosts = ParseHosts(list, Variable(list));
  if (!hosts.ok()) return hosts;
  // Inside a step on some of the hosts, the first is of those alone.
  absl::Status status;
  for (const char* counts : {"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"}) {
    if (!Variable(counts)) continue;
    const absl::Status added = AddSlurmCounts(counts, Variable(counts), *hosts);
    if (added.ok()) return hosts;
    status.Update(added);
  }
  return status.ok() ? hosts : status;
}

absl::StatusOr<std::vector<ListedHost>> ReadHosts(const HostfileOptions& options) {
  if (options.hosts) return ReadHostOption("--hosts", *options.hosts);
  const char* path = options.words.empty() ? Variable("PE_HOSTFILE") : options.words[0].c_str();
  if (path) {
    if (path == std::string_view("-")) path = "/dev/stdin";
    const absl::StatusOr<std::string> text = ReadFile(path, kMaxHostListBytes);
    return text.ok() ? ParseHostFile(path, *text) : text.status();
  }
  for (const char* list : {"SLURM_JOB_NODELIST", "SLURM_NODELIST"}) {
    if (Variable(list)) return ReadSlurms(list);
  }
  return WrongCall(
      "neither PE_HOSTFILE nor SLURM_JOB_NODELIST is set; name a file, or give --hosts");
}

// One for each host, however it was spelt, except that Grid Engine has a line for each queue.
absl::StatusOr<std::vector<PlacedHost>> Place(const mapc_snapshot* map,
                                              std::vector<ListedHost> listed, HostForm form) {
  std::vector<const char*> names(listed.size());
  std::ranges::transform(listed, names.begin(), [](const auto& host) { return host.name.c_str(); });
  std::vector<mapc_place> places(listed.size());
  const mapc_status status =
      mapc_snapshot_places(map, names.data(), names.size(), places.data(), sizeof(mapc_place));
  if (status != MAPC_OK) return absl::DataLossError(mapc_status_text(status));

  std::vector<PlacedHost> hosts;
  absl::flat_hash_map<std::pair<std::uint32_t, std::string>, std::size_t> seen;
  for (std::size_t i = 0; i < listed.size(); ++i) {
    ListedHost& host = listed[i];
    std::string key = places[i].host == MAPC_NONE ? absl::AsciiStrToLower(host.name) : "";
    if (form == HostForm::kGridEngine && host.form == form) key += ' ' + host.rest;
    const auto [entry, is_new] = seen.try_emplace({places[i].host, key}, hosts.size());
    const std::string& kept = is_new ? host.rest : hosts[entry->second].listed.rest;
    if (!host.rest.empty() && host.form != HostForm::kGridEngine &&
        (host.form != form || host.rest != kept)) {
      Remark(fmt::format("left out '{}' of {}", host.rest, host.name));
    }
    if (is_new) {
      hosts.push_back({std::move(host), places[i]});
    } else {
      std::optional<std::uint64_t>& slots = hosts[entry->second].listed.slots;
      slots = slots.value_or(1) + host.slots.value_or(1);
    }
  }
  std::ranges::stable_sort(hosts, {}, [](const PlacedHost& host) { return host.place.order; });
  return hosts;
}

// The user's name for it is the one that ssh and the scheduler know, but launchers compare names
// by case, and know no "CLUSTER/".
std::string Respelt(std::string typed, const std::string& known) {
  typed.erase(0, typed.rfind('/') + 1);
  if (absl::StartsWithIgnoreCase(known, typed)) return known.substr(0, typed.size());
  if (absl::StartsWithIgnoreCase(typed, known)) {
    return known + absl::AsciiStrToLower(typed.substr(known.size()));
  }
  return absl::AsciiStrToLower(typed);
}

// The first on an Active port, and IPv4 if it has one. Hydra would take a colon for a count.
std::string FabricAddress(const mapc_snapshot* map, std::uint32_t host, HostForm form) {
  std::string found;
  mapc_address address;
  for (std::uint32_t i = 0;
       mapc_snapshot_address(map, host, i, &address, sizeof(address)) == MAPC_OK; ++i) {
    mapc_port port{.state = MAPC_PORT_ACTIVE};  // A declared interface has none.
    mapc_snapshot_port(map, host, address.port, &port, sizeof(port));
    if (address.network != MAPC_NETWORK_FABRIC || port.state != MAPC_PORT_ACTIVE) continue;
    if (!address.is_ipv6) return address.text;
    if (found.empty() && form != HostForm::kHydra) found = address.text;
  }
  return found;
}

// By the hosts file or the name server. Empty if it has none.
std::string NameOfAddress(const std::string& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* parsed = nullptr;
  if (getaddrinfo(address.c_str(), nullptr, &hints, &parsed) != 0) return "";
  std::array<char, NI_MAXHOST> name{};
  const int error = getnameinfo(parsed->ai_addr, parsed->ai_addrlen, name.data(), name.size(),
                                nullptr, 0, NI_NAMEREQD);
  freeaddrinfo(parsed);
  return error == 0 && IsHostWord(name.data()) ? name.data() : "";
}

std::string_view StateOf(const mapc_place& place) {
  if (place.host == MAPC_NONE) return "unknown";
  if (place.state == MAPC_HOST_UP) return "up";
  if (place.state == MAPC_HOST_DOWN) return "down";
  return place.state == MAPC_HOST_DRAINED ? "drained" : "inactive";
}

void NameAndJudge(const mapc_snapshot* map, const std::string& names, HostForm form,
                  PlacedHost& host) {
  host.written = host.listed.name;
  if (host.place.state != MAPC_HOST_UP) host.problem = fmt::format("is {}", StateOf(host.place));
  mapc_host known;
  if (mapc_snapshot_host(map, host.place.host, &known, sizeof(known)) != MAPC_OK) {
    host.problem = "is unknown to the map";
    return;
  }
  host.written = Respelt(host.listed.name, known.name);
  if (names == "given") return;
  const std::string address = FabricAddress(map, host.place.host, form);
  const std::string name = names == "fabric" ? NameOfAddress(address) : "";
  if (!address.empty()) host.written = name.empty() ? address : name;
  if (address.empty() && host.problem.empty()) {
    host.problem = known.has_agent ? "has no usable address on the fabric"
                                   : "has no mapperd, so its addresses are unknown";
  } else if (names == "fabric" && name.empty() && host.problem.empty()) {
    host.problem = fmt::format("has no name for its address {}", address);
  }
}

Json ToJson(const PlacedHost& host) {
  const auto if_known = [](std::uint32_t number) {
    return number == MAPC_NONE ? Json() : Json(number);
  };
  return {{"name", host.written},
          {"given", host.listed.name},
          {"slots", host.listed.slots},
          {"state", StateOf(host.place)},
          {"leaf", if_known(host.place.leaf)},
          {"pod", if_known(host.place.pod)},
          {"problem", host.problem.empty() ? Json() : Json(host.problem)}};
}

}  // namespace

Result RunHostfile(const HostfileOptions& options) {
  const HostForm form = options.format == "hydra"        ? HostForm::kHydra
                        : options.format == "gridengine" ? HostForm::kGridEngine
                                                         : HostForm::kOpenMpi;
  auto listed = ReadHosts(options);
  if (!listed.ok()) return listed.status();
  const absl::StatusOr<Snapshot> map = LoadSnapshot(options);
  if (!map.ok()) return map.status();
  if (absl::Status own = RequireCluster(*listed, ClusterOf(*map)); !own.ok()) return own;
  auto hosts = Place(map->get(), *std::move(listed), form);
  if (!hosts.ok()) return hosts.status();

  std::string text;
  Verdict verdict = Verdict::kFine;
  Suggester suggester(*map);
  for (PlacedHost& host : *hosts) {
    NameAndJudge(map->get(), options.names, form, host);
    ListedHost line = host.listed;
    line.name = host.written;
    text += FormatHost(line, form);
    if (host.problem.empty()) continue;
    Remark(fmt::format("{} {}{}", host.listed.name, host.problem,
                       host.place.host == MAPC_NONE ? suggester.For(host.listed.name) : ""));
    verdict = Verdict::kFinding;
  }
  if (form == HostForm::kGridEngine && options.names != "given") {
    Remark("Grid Engine starts tasks only by its own names: do not make this the PE_HOSTFILE");
  }
  if (options.json) {
    PrintJson({{"hosts", ArrayOf(*hosts, ToJson)}});
  } else {
    PrintRaw(text);
  }
  return verdict;
}

}  // namespace mapperd::mapctl
