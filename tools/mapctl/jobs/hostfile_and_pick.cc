// The commands that place a job. mapctl hostfile puts a job's hosts in the order of the fabric, for
// its launcher. mapctl pick chooses the healthy hosts that are closest to a job's.
#include <netdb.h>

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/base/subprocess.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

struct PlacedHost {
  ListedHost listed;
  mapc_place place;
  std::string written;  // Its name in the output.
  std::string problem;  // Empty if a job can use the host under that name.
};

absl::Status MapError(mapc_status status) { return absl::DataLossError(mapc_status_text(status)); }

absl::StatusOr<std::vector<ListedHost>> ReadSlurmHosts(const char* list) {
  auto hosts = ParseHosts(list, GetVariable(list));
  if (!hosts.ok()) return hosts;
  // Inside a job step that has only some of the hosts, the first variable covers only those hosts.
  absl::Status status;
  for (const char* counts : {"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"}) {
    if (GetVariable(counts).empty()) continue;
    const absl::Status added = AddSlurmCounts(counts, GetVariable(counts), *hosts);
    if (added.ok()) return hosts;
    status.Update(added);
  }
  return status.ok() ? hosts : status;
}

absl::StatusOr<std::vector<ListedHost>> ReadHosts(const HostfileOptions& options) {
  if (options.hosts) return ReadHostOption("--hosts", *options.hosts);
  const std::string path = options.words.empty() ? GetVariable("PE_HOSTFILE") : options.words[0];
  if (!path.empty()) return ReadHostFile(path);
  for (const char* list : {"SLURM_JOB_NODELIST", "SLURM_NODELIST"}) {
    if (!GetVariable(list).empty()) return ReadSlurmHosts(list);
  }
  return UsageError(
      "neither PE_HOSTFILE nor SLURM_JOB_NODELIST is set; name a file, or give --hosts");
}

// Merges the entries of each host, however it was spelt, and sorts the hosts by their place in the
// fabric. Grid Engine's format keeps one entry for each of a host's queues.
absl::StatusOr<std::vector<PlacedHost>> PlaceInOrder(const Snapshot& map,
                                                     std::vector<ListedHost> listed,
                                                     HostForm form) {
  std::vector<std::string> names(listed.size());
  std::ranges::transform(listed, names.begin(), &ListedHost::name);
  const auto found = map.Places(names);
  if (!found) return MapError(found.status());
  const std::vector<mapc_place>& places = *found;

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
      Remark("left out '{}' of {}", host.rest, host.name);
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

// Returns the name that the user typed, since ssh and the scheduler know the host by it. Launchers
// compare names case-sensitively and do not know "CLUSTER/". So the letter case is corrected, and
// the cluster is dropped.
std::string Respelt(std::string typed, const std::string& known) {
  typed.erase(0, typed.rfind('/') + 1);
  if (absl::StartsWithIgnoreCase(known, typed)) return known.substr(0, typed.size());
  if (absl::StartsWithIgnoreCase(typed, known)) {
    return known + absl::AsciiStrToLower(typed.substr(known.size()));
  }
  return absl::AsciiStrToLower(typed);
}

// Returns the host's first fabric address on an Active port, preferring IPv4. Hydra never gets
// IPv6, since it would take the text after a colon for a slot count.
std::string FabricAddress(const Snapshot& map, std::uint32_t host, HostForm form) {
  std::string found;
  for (std::uint32_t i = 0; const auto address = map.Address(host, i); ++i) {
    const auto port = map.Port(host, address->port);  // A declared interface has no port.
    if (address->network != MAPC_NETWORK_FABRIC || (port && port->state != MAPC_PORT_ACTIVE))
      continue;
    if (!address->is_ipv6) return address->text;
    if (found.empty() && form != HostForm::kHydra) found = address->text;
  }
  return found;
}

// Looks up the address in the hosts file or DNS. Returns nothing if it has no name.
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

std::string_view PlaceState(const mapc_place& place) {
  if (place.host == MAPC_NONE) return "unknown";
  if (place.state == MAPC_HOST_UP) return "up";
  if (place.state == MAPC_HOST_DOWN) return "down";
  return place.state == MAPC_HOST_DRAINED ? "drained" : "inactive";
}

// Sets host.written as --names asks, and host.problem if a job cannot use the host.
void NameAndCheck(const Snapshot& map, const std::string& names, HostForm form, PlacedHost& host) {
  host.written = host.listed.name;
  if (host.place.state != MAPC_HOST_UP) host.problem = fmt::format("is {}", PlaceState(host.place));
  const auto known = map.Host(host.place.host);
  if (!known) {
    host.problem = "is unknown to the map";
    return;
  }
  host.written = Respelt(host.listed.name, known->name);
  if (names == "given") return;
  const std::string address = FabricAddress(map, host.place.host, form);
  const std::string name = names == "fabric" ? NameOfAddress(address) : "";
  if (!address.empty()) host.written = name.empty() ? address : name;
  if (address.empty() && host.problem.empty()) {
    host.problem = known->has_agent ? "has no usable address on the fabric"
                                    : "has no mapperd, so its addresses are unknown";
  } else if (names == "fabric" && name.empty() && host.problem.empty()) {
    host.problem = fmt::format("has no name for its address {}", address);
  }
}

Json PlacedHostJson(const PlacedHost& host) {
  const auto if_known = [](std::uint32_t number) {
    return number == MAPC_NONE ? Json() : Json(number);
  };
  return {{"name", host.written},
          {"given", host.listed.name},
          {"slots", host.listed.slots},
          {"state", PlaceState(host.place)},
          {"leaf", if_known(host.place.leaf)},
          {"pod", if_known(host.place.pod)},
          {"problem", TextOrNull(host.problem)}};
}

using Indexes = std::vector<std::uint32_t>;

// Looks up the hosts of --near or --from. An unknown host in --from is only skipped, with a
// message. An unknown host in --near is an error.
absl::StatusOr<Indexes> FindHostIndexes(const Snapshot& map, const std::optional<std::string>& text,
                                        bool are_near) {
  Indexes indexes;
  if (!text) return indexes;
  ASSIGN_OR_RETURN(const auto hosts, ReadHostOption(are_near ? "--near" : "--from", *text));
  RETURN_IF_ERROR(RequireCluster(hosts, ClusterOf(map)));
  for (const ListedHost& host : hosts) {
    const auto index = map.FindName(host.name);
    if (index) {
      indexes.push_back(*index);
      continue;
    }
    if (index.status() != MAPC_ERR_UNKNOWN_HOST) return MapError(index.status());
    const std::string message = host.name + " is unknown to the map" + SuggestHost(map, host.name);
    if (are_near) return absl::NotFoundError(message);
    Remark(message);
  }
  return indexes;
}

}  // namespace

Result RunHostfile(const HostfileOptions& options) {
  const HostForm form = options.format == "hydra"        ? HostForm::kHydra
                        : options.format == "gridengine" ? HostForm::kGridEngine
                                                         : HostForm::kOpenMpi;
  ASSIGN_OR_RETURN(auto listed, ReadHosts(options));
  ASSIGN_OR_RETURN(const Snapshot map, LoadSnapshot(options));
  RETURN_IF_ERROR(RequireCluster(listed, ClusterOf(map)));
  ASSIGN_OR_RETURN(auto hosts, PlaceInOrder(map, std::move(listed), form));

  std::string text;
  ExitCode exit_code = ExitCode::kOk;
  for (PlacedHost& host : hosts) {
    NameAndCheck(map, options.names, form, host);
    ListedHost line = host.listed;
    line.name = host.written;
    text += FormatHost(line, form);
    if (host.problem.empty()) continue;
    Remark("{} {}{}", host.listed.name, host.problem,
           host.place.host == MAPC_NONE ? SuggestHost(map, host.listed.name) : "");
    exit_code = ExitCode::kFinding;
  }
  if (form == HostForm::kGridEngine && options.names != "given") {
    Remark("Grid Engine knows hosts only by its own names, so do not use this as PE_HOSTFILE");
  }
  options.json ? PrintJson({{"hosts", ArrayOf(hosts, PlacedHostJson)}}) : PrintRaw(text);
  return exit_code;
}

Result RunPick(const PickOptions& options) {
  std::size_t count = 0;
  if (!absl::SimpleAtoi(options.words[0], &count) || count == 0 || count > kMaxListedHosts) {
    return UsageError(fmt::format("'{}' is not a number of hosts from 1 to {}", options.words[0],
                                  kMaxListedHosts));
  }
  ASSIGN_OR_RETURN(const Snapshot map, LoadRoutedSnapshot(options));
  ASSIGN_OR_RETURN(const Indexes near, FindHostIndexes(map, options.near, /*are_near=*/true));
  ASSIGN_OR_RETURN(const Indexes from, FindHostIndexes(map, options.from, /*are_near=*/false));
  Indexes picked(count);
  std::size_t available = 0;
  const mapc_status status =
      options.from && from.empty()
          ? MAPC_ERR_TOO_FEW
          : mapc_snapshot_pick(map.get(), near.data(), near.size(),
                               options.from ? from.data() : nullptr, from.size(), count,
                               picked.data(), &available);
  if (status == MAPC_ERR_TOO_FEW) {
    return absl::FailedPreconditionError(
        fmt::format("there are not enough hosts: {} wanted, and {} up, undrained and not in --near",
                    count, available));
  }
  if (status != MAPC_OK) return MapError(status);
  std::vector<Json> hosts;
  for (const std::uint32_t index : picked) {
    const auto host = map.Host(index);
    const auto port = map.Port(index);
    if (!host || !port) return MapError(host ? port.status() : host.status());
    if (!options.json) PrintLine(host->name);
    hosts.push_back({{"name", host->name}, {"leaf", port->leaf_name}});
  }
  if (options.json) PrintJson({{"hosts", hosts}});
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
