// mapctl reach: which network joins two hosts of any clusters, and how to make a job use it.
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "mapclient_peers.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/peers/peers.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

// Returns a "did you mean" hint for the first of `ends` that is unknown, here or at a peer.
std::string SuggestEnd(const Snapshot& map, const std::vector<std::string>& ends) {
  for (const std::string& end : ends) {
    if (map.FindName(end)) continue;
    const std::string cluster = end.substr(0, end.find('/'));
    if (cluster == end || absl::EqualsIgnoreCase(cluster, ClusterOf(map))) {
      return SuggestHost(map, end);
    }
    requests::HostTable table;
    if (!NewPeerQuery().FetchHosts(cluster, table).ok()) return SuggestPeer(cluster);
    if (!FindHost(table, end)) return SuggestHost(table, end);
  }
  return "";
}

struct ReachEnd : mapc_reach_end {
  std::vector<std::string> settings;
};

// Its C strings point into the handle.
struct Reach : mapc_reach_answer {
  explicit Reach(const mapc_reach* handle) : notes(CollectTexts(mapc_reach_note, handle)) {
    mapc_reach_get(handle, this, sizeof(mapc_reach_answer));
    for (const std::uint32_t i : {0, 1}) {
      mapc_reach_get_end(handle, i, &ends[i], sizeof(mapc_reach_end));
      ends[i].settings = CollectTexts(mapc_reach_setting, handle, i);
    }
  }

  std::vector<std::string> notes;
  std::array<ReachEnd, 2> ends{};
};

Json EndJson(const ReachEnd& end) {
  Json settings = Json::object();
  for (const std::string& setting : end.settings) {
    const std::size_t equals = setting.find('=');
    settings[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  const std::vector<std::string> devices = absl::StrSplit(end.devices, ',', absl::SkipEmpty());
  return {{"name", end.name},
          {"devices", devices},
          {"interface", TextOrNull(end.interface)},
          {"address", TextOrNull(end.address)},
          {"network", TextOrNull(end.network)},
          {"settings", std::move(settings)}};
}

Json ReachJson(const Reach& reach) {
  const char* cause = EnumName(reach.cause, {"", "host down", "no agent", "overlap", "no route",
                                             "partitioned", "no address"});
  return {{"kind", EnumName(reach.kind, {"unknown", "none", "same host", "rdma", "ip", "routed"})},
          {"cause", TextOrNull(cause)},
          {"verified", reach.verified != 0},
          {"summary", reach.text},
          {"notes", reach.notes},
          {"from", EndJson(reach.ends[0])},
          {"to", EndJson(reach.ends[1])}};
}

void PrintReach(const Reach& reach) {
  PrintLine("{} and {}: {}", reach.ends[0].name, reach.ends[1].name, reach.text);
  for (const std::string& note : reach.notes) PrintLine("  {}", note);
  for (const ReachEnd& end : reach.ends) {
    if (end.settings.empty()) continue;
    PrintLine();
    PrintLine("On {}{}:", end.name,
              *end.address == '\0' ? "" : fmt::format(" ({} {})", end.interface, end.address));
    for (const std::string& setting : end.settings) PrintLine("  export {}", setting);
  }
}

}  // namespace

Result RunReach(const Options& options) {
  ASSIGN_OR_RETURN(const Snapshot map, LoadSnapshot(options));
  for (const std::string& word : options.words) {
    if (!options.file.empty() && !map.FindName(word)) {
      return absl::NotFoundError(
          fmt::format("{} has no host '{}'{}", options.file, word, SuggestHost(map, word)));
    }
  }
  mapc_reach* opened = nullptr;
  std::array<char, 2048> cause{};
  const mapc_status status =
      mapc_reach_open_with_cause(map.get(), nullptr, options.words[0].c_str(),
                                 options.words[1].c_str(), -1, &opened, cause.data(), cause.size());
  if (status == MAPC_ERR_UNKNOWN_HOST || status == MAPC_ERR_UNKNOWN_CLUSTER) {
    return absl::NotFoundError(cause.data() + SuggestEnd(map, options.words));
  }
  if (status == MAPC_ERR_SYSTEM) return absl::ErrnoToStatus(errno, "cannot ask the daemon");
  if (status != MAPC_OK) return absl::UnavailableError(cause.data());
  const std::shared_ptr<mapc_reach> handle(opened, mapc_reach_close);
  const Reach reach(opened);
  options.json ? PrintJson(ReachJson(reach)) : PrintReach(reach);
  return reach.cause == MAPC_CAUSE_NONE ? ExitCode::kOk : ExitCode::kFinding;
}

}  // namespace mapperd::mapctl
