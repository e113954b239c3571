// mapctl reach.
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/peers.h"
#include "tools/mapctl/snapshot.h"

namespace mapperd::mapctl {
namespace {

// For the first of two ends that is unknown, on this cluster or a peer.
std::string SuggestEnd(const Snapshot& map, const std::vector<std::string>& ends) {
  for (const std::string& end : ends) {
    if (std::uint32_t host = 0; mapc_snapshot_find_name(map.get(), end.c_str(), &host) == MAPC_OK) {
      continue;
    }
    const std::string cluster = end.substr(0, end.find('/'));
    if (cluster == end || absl::EqualsIgnoreCase(cluster, ClusterOf(map))) {
      return Suggester(map).For(end);
    }
    mapclient::HostTable table;
    if (!NewInquiry().FetchHosts(cluster, table).ok()) return SuggestPeer(cluster);
    if (!FindHost(table, end)) return SuggestHost(table, end);
  }
  return "";
}

Json EndJson(const mapc_reach::End& end) {
  Json settings = Json::object();
  for (const std::string& setting : end.settings) {
    const std::size_t equals = setting.find('=');
    settings[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  const std::vector<std::string> devices = absl::StrSplit(end.devices, ',', absl::SkipEmpty());
  return {{"name", end.name},
          {"devices", ArrayOf(devices)},
          {"interface", TextOrNull(end.interface)},
          {"address", TextOrNull(end.address)},
          {"network", TextOrNull(end.network)},
          {"settings", std::move(settings)}};
}

Json ReachJson(const mapc_reach& reach) {
  const char* cause = Named(reach.cause, {"", "host down", "no agent", "overlap", "no route",
                                          "partitioned", "no address"});
  return Json{{"kind", Named(reach.kind, {"unknown", "none", "same host", "rdma", "ip", "routed"})},
              {"cause", TextOrNull(cause)},
              {"verified", reach.verified},
              {"summary", reach.text},
              {"notes", ArrayOf(reach.notes)},
              {"from", EndJson(reach.ends[0])},
              {"to", EndJson(reach.ends[1])}};
}

void PrintReach(const mapc_reach& reach) {
  PrintLine("{} and {}: {}", reach.ends[0].name, reach.ends[1].name, reach.text);
  for (const std::string& note : reach.notes) PrintLine("  {}", note);
  for (const mapc_reach::End& end : reach.ends) {
    if (end.settings.empty()) continue;
    PrintLine();
    PrintLine("On {}{}:", end.name,
              end.address.empty() ? "" : fmt::format(" ({} {})", end.interface, end.address));
    for (const std::string& setting : end.settings) PrintLine("  export {}", setting);
  }
}

}  // namespace

Result RunReach(const Options& options) {
  const absl::StatusOr<Snapshot> map = LoadSnapshot(options);
  if (!map.ok()) return map.status();
  for (const std::string& word : options.words) {
    std::uint32_t host = 0;
    if (!options.file.empty() &&
        mapc_snapshot_find_name(map->get(), word.c_str(), &host) != MAPC_OK) {
      return absl::NotFoundError(
          fmt::format("{} has no host '{}'{}", options.file, word, Suggester(*map).For(word)));
    }
  }
  mapc_reach reach;
  const auto found = NewInquiry().FindReach(map->get(), options.words[0], options.words[1], reach);
  if (found.status == MAPC_ERR_UNKNOWN_HOST || found.status == MAPC_ERR_UNKNOWN_CLUSTER) {
    return absl::NotFoundError(found.cause + SuggestEnd(*map, options.words));
  }
  if (!found.ok()) return ErrorOf(found);
  options.json ? PrintJson(ReachJson(reach)) : PrintReach(reach);
  return reach.cause == MAPC_CAUSE_NONE ? Verdict::kFine : Verdict::kFinding;
}

}  // namespace mapperd::mapctl
