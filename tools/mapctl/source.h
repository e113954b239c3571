// Reads a command's inputs: its map and events, from a file or the daemon, and its host lists. Also
// writes its output files. Wherever a command reads a file, the path "-" means standard input.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/rpc/api_client.h"
#include "core/fabric/health.h"
#include "core/fabric/map.h"
#include "core/formats/host_list.h"
#include "mapclient.hpp"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {

absl::StatusOr<std::vector<ListedHost>> ReadHostFile(const std::string& path);
// Reads the value of an option that names hosts: a list, or "@FILE". A bad list is a UsageError.
absl::StatusOr<std::vector<ListedHost>> ReadHostOption(const char* option, const std::string& text);

// The map in --file, or else the daemon's active one, with --node-name-map and --tables applied.
absl::StatusOr<Map> LoadMap(const Options& options);
// As LoadMap, but `name` is an epoch or a file, and --tables does not apply.
absl::StatusOr<Map> LoadNamed(const std::string& name, const Options& options);

// As LoadMap, but for doctor: defects in the files are returned, instead of causing an error or a
// message.
struct Source {
  Map map;
  std::vector<Duplicate> duplicates;             // Duplicate GUIDs, left out of the map.
  std::map<Guid, std::string> incomplete_files;  // For each switch, its incomplete LFT file.
};
absl::StatusOr<Source> LoadSource(const Options& options);

// False for a dump that came without tables.
bool HasTables(const Map& map, const Options& options);
// Routes the map's fabric from scratch, as route mode would. The result has no epoch, drains or
// hold-downs.
Map RoutedAnew(const Map& map);

// As LoadMap, but a dump without tables is routed, with a message that says so.
struct RoutedMap {
  Map map;
  bool computed = false;

  // Where the routes come from: the value of "tables" in the JSON.
  std::string_view Origin() const {
    return computed ? "computed" : map.mode == Mode::kRoute ? "mapperd" : "switches";
  }
};
absl::StatusOr<RoutedMap> LoadRoutedMap(const Options& options);

using mapclient::Snapshot;

// Opens the map through libmapclient, for commands that must answer as a job's library would.
// By default that is this host's map file, which needs no daemon. With --file, --tables or
// --node-name-map, it opens the result of LoadMap() instead.
absl::StatusOr<Snapshot> LoadSnapshot(const Options& options);
// The same with LoadRoutedMap(), so that the snapshot always has distances.
absl::StatusOr<Snapshot> LoadRoutedSnapshot(const Options& options);

std::string ClusterOf(const Snapshot& snapshot);  // Empty for a dump.
std::vector<std::string> HostNames(const Snapshot& snapshot);

// Reads one of the C library's lists of texts, which end at the first index that gives null.
std::vector<std::string> CollectTexts(auto text_at, auto... arguments) {
  std::vector<std::string> texts;
  while (const char* text = text_at(arguments..., texts.size())) texts.emplace_back(text);
  return texts;
}

// Returns "; did you mean node07?", or nothing, for a host name that is not in the map. Only the
// first three calls suggest anything, since a long list of unknown hosts is not caused by typing
// errors.
std::string SuggestHost(const Snapshot& snapshot, const std::string& unknown);

// Replaces `path`, unless it is one of the command's input files. "-" means standard output.
absl::Status WriteResult(const Options& options, const std::string& path, std::string_view bytes);
// As WriteResult, but it replaces only a saved map or an empty file.
absl::Status SaveMap(const Options& options, const std::string& path, const Map& map);

// Accepts only decimal digits, and not zero.
std::optional<Epoch> ParseEpoch(std::string_view word);

ApiClient::Deadline DeadlineOf(const Options& options);  // --timeout from now.
// If no daemon is running, the error also says which commands still work from its map file.
absl::StatusOr<ApiClient> ConnectToRead(const Options& options);
// Connects, and makes one call while the progress line shows: Query(options, &ApiClient::GetNodes).
auto Query(const Options& options, auto method, auto... arguments) {
  const Progress progress("asking the daemon");
  const absl::StatusOr<ApiClient> client = ConnectToRead(options);
  return client.ok() ? std::invoke(method, *client, arguments...) : client.status();
}

// Passes the daemon's events to `take` until it returns false. While no daemon is running, it keeps
// trying to connect. `on_loss` is called each time that the daemon goes away. At the deadline it
// returns DeadlineExceeded, with the message of the last failure.
absl::Status Follow(
    ApiClient::Deadline deadline, const std::function<bool(const WatchEvent&)>& take,
    const std::function<void()>& on_loss = [] {});

// Waits until the switches hold `epoch` or a later one.
absl::Status AwaitInstalled(Epoch epoch, ApiClient::Deadline deadline);

}  // namespace mapperd::mapctl
