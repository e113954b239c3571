#include "tools/mapctl/source.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <thread>

#include "common/base/files.h"
#include "common/base/run_dir.h"
#include "common/base/threads.h"
#include "common/codec/codec.h"
#include "common/mapfile/map_compiler.h"
#include "common/mapfile/map_file_store.h"
#include "core/formats/dump.h"
#include "core/formats/name_map.h"
#include "core/formats/tables.h"
#include "core/routing/router.h"
#include "core/util/counting.h"
#include "core/util/printable.h"
#include "core/util/spelling.h"
#include "fmt/format.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

namespace fs = std::filesystem;

enum class Duplicates : std::uint8_t { kRefuse, kList };

absl::StatusOr<std::string> ReadInput(const std::string& path, std::size_t limit) {
  return ReadFile(path == "-" ? "/dev/stdin" : path, limit);
}

absl::StatusOr<Source> ReadMap(const std::string& path, Duplicates rule) {
  const Progress progress("reading " + path);
  ASSIGN_OR_RETURN(const auto bytes, ReadInput(path, kMaxDumpBytes));
  if (IsSavedMap(bytes)) {
    absl::StatusOr<Map> map = DecodeMap(bytes);
    if (map.ok()) return Source{*std::move(map)};
    return absl::Status(map.status().code(), path + ": " + std::string(map.status().message()));
  }
  Source source;
  if (rule == Duplicates::kList) {
    ASSIGN_OR_RETURN(Dump dump, ParseDumpWithDuplicates(path, bytes));
    source = {{.fabric = std::move(dump.fabric)}, std::move(dump.duplicates)};
  } else {
    ASSIGN_OR_RETURN(source.map.fabric, ParseDump(path, bytes));
  }
  source.map.routing.routes = RoutesFromTables(source.map.fabric, {});
  return source;
}

absl::StatusOr<Source> FetchMap(Epoch epoch, const Options& options) {
  const Progress progress("asking the daemon for the map");
  ASSIGN_OR_RETURN(const ApiClient client, ConnectToRead(options));
  ASSIGN_OR_RETURN(Map map, client.GetMap(epoch));
  return Source{std::move(map)};
}

absl::Status ApplyNameMap(const std::string& path, Fabric& fabric) {
  if (path.empty()) return absl::OkStatus();
  // `diff` applies the one name map to two fabrics, and a pipe can be read only once.
  static const absl::StatusOr<std::string> text = ReadInput(path, kMaxNameMapBytes);
  RETURN_IF_ERROR(text.status());
  ASSIGN_OR_RETURN(const auto names, ParseNameMap(path, *text));
  const auto is_here = [&](const auto& entry) {
    return fabric.Find(entry.first) || fabric.FindEndPort(entry.first);
  };
  if (std::ranges::none_of(names, is_here)) Remark(path + " names no node of this fabric");
  fabric = WithNames(fabric, names);
  return absl::OkStatus();
}

// The files that --tables names. A folder stands for its files that are not hidden.
absl::StatusOr<std::vector<fs::path>> TableFiles(const Options& options) {
  std::vector<fs::path> files;
  for (const std::string& path : options.tables) {
    std::error_code error;
    if (!fs::is_directory(path, error)) {
      files.emplace_back(path);
      continue;
    }
    const std::size_t first = files.size();
    for (const auto& entry : fs::directory_iterator(path, error)) {
      std::error_code unknown;
      if (!entry.is_directory(unknown) && !entry.path().filename().native().starts_with('.')) {
        files.push_back(entry.path());
      }
    }
    if (error) return FileError("list", path);
    std::sort(files.begin() + first, files.end());
  }
  return files;
}

// The contents of the files that --tables names.
struct TableSet {
  std::map<Guid, std::pair<Table, std::string>> by_switch;  // The fullest LFT, and its file.
  std::vector<std::string> empty_files;  // An ibroute that got no answer leaves such a file.
  int foreign_tables = 0;                // LFTs of switches that are not in the fabric.
};

absl::Status AddTableFile(const std::string& file, const Fabric& fabric, TableSet& set) {
  ASSIGN_OR_RETURN(const std::string text, ReadInput(file, kMaxTablesBytes));
  ASSIGN_OR_RETURN(std::vector<Table> tables, ParseTables(file, text));
  if (tables.empty()) set.empty_files.push_back(file);
  set.foreign_tables +=
      std::erase_if(tables, [&](const Table& it) { return !fabric.RowOf(it.node); });
  for (Table& table : tables) {
    auto& [kept, origin] = set.by_switch[table.node];
    if (!origin.empty() && Contradict(table, kept)) {
      return absl::InvalidArgumentError(
          fmt::format("{} and {} hold different tables for {}; give only one of them", origin, file,
                      DisplayName(fabric, table.node)));
    }
    if (origin.empty() || IsFuller(table, kept))
      std::tie(kept, origin) = std::pair(std::move(table), file);
  }
  return absl::OkStatus();
}

// Replaces the source's routes with those of --tables.
absl::Status ReadRoutes(const Options& options, Source& source) {
  const Progress progress("reading the tables");
  ASSIGN_OR_RETURN(const std::vector<fs::path> files, TableFiles(options));
  TableSet set;
  for (const fs::path& file : files) RETURN_IF_ERROR(AddTableFile(file, source.map.fabric, set));
  if (!files.empty() && set.empty_files.size() == files.size()) {
    return absl::InvalidArgumentError(set.empty_files[0] +
                                      ": no unicast table found: expected the output of ibroute or "
                                      "dump_fts, or opensm-lfts.dump");
  }
  if (set.by_switch.empty()) {
    return absl::InvalidArgumentError("--tables holds no table of any switch in this fabric");
  }
  if (!set.empty_files.empty()) {
    Remark("left out {} with no unicast table, such as {}",
           Pluralize(set.empty_files.size(), "file"), set.empty_files[0]);
  }
  if (set.foreign_tables > 0) {
    Remark("left out {} of switches that this fabric lacks",
           Pluralize(set.foreign_tables, "table"));
  }
  std::vector<Table> tables;
  for (auto& [node, entry] : set.by_switch) {
    if (!entry.first.complete) source.incomplete_files[node] = entry.second;
    tables.push_back(std::move(entry.first));
  }
  source.map.mode = Mode::kObserve;
  source.map.lane_check = {};  // It was made for other routes.
  source.map.routing = {.routes = RoutesFromTables(source.map.fabric, tables)};
  return absl::OkStatus();
}

absl::StatusOr<Source> Load(const Options& options, Duplicates rule) {
  ASSIGN_OR_RETURN(Source source,
                   options.file.empty() ? FetchMap({}, options) : ReadMap(options.file, rule));
  RETURN_IF_ERROR(ApplyNameMap(options.node_name_map, source.map.fabric));
  if (!options.tables.empty()) RETURN_IF_ERROR(ReadRoutes(options, source));
  return source;
}

void RemarkOnTables(const Source& source) {
  const Fabric& fabric = source.map.fabric;
  std::vector<Guid> missing;
  for (const Guid node : source.map.routing.routes.unread) {
    if (const auto file = source.incomplete_files.find(node);
        file != source.incomplete_files.end()) {
      Remark("{}: the table of {} is incomplete", file->second, DisplayName(fabric, node));
    } else {
      missing.push_back(node);
    }
  }
  if (missing.empty()) return;
  Remark("--tables lacks {}, such as that of {}, so some routes are unknown",
         Pluralize(missing.size(), "table"), DisplayName(fabric, missing[0]));
}

absl::StatusOr<Snapshot> OpenSnapshot(const char* run_dir) {
  const auto snapshot = Snapshot::Open(run_dir);
  if (snapshot) return *snapshot;
  return absl::UnavailableError(
      fmt::format("{}; --file reads a dump or a saved map", mapc_status_text(snapshot.status())));
}

bool IsOwnMap(const Options& options) {
  return options.file.empty() && options.node_name_map.empty() && options.tables.empty();
}

absl::StatusOr<Snapshot> SnapshotOf(const Map& map) {
  ASSIGN_OR_RETURN(const auto image, CompileMap(nullptr, map));
  // The C API opens only a run folder. The snapshot stays valid after its files are removed.
  std::error_code ignored;
  ASSIGN_OR_RETURN(
      const auto folder,
      TemporaryFolder::Create(std::filesystem::temp_directory_path(ignored), "mapctl-"));
  const auto store = MapFileStore::Open(folder.path(), {});
  ASSIGN_OR_RETURN(const auto staged, store->Stage(nullptr, image->FullPatch(), image->digest()));
  RETURN_IF_ERROR(store->Activate(staged, {map.cluster, map.epoch}));
  return OpenSnapshot(folder.path().c_str());
}

}  // namespace

absl::StatusOr<std::vector<ListedHost>> ReadHostFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadInput(path, kMaxHostListBytes));
  return ParseHostFile(path, text);
}

absl::StatusOr<std::vector<ListedHost>> ReadHostOption(const char* option,
                                                       const std::string& text) {
  return text.starts_with('@') ? ReadHostFile(text.substr(1))
                               : OrUsageError(ParseHosts(option, text));
}

absl::StatusOr<Source> LoadSource(const Options& options) {
  return Load(options, Duplicates::kList);
}

absl::StatusOr<Map> LoadMap(const Options& options) {
  ASSIGN_OR_RETURN(Source source, Load(options, Duplicates::kRefuse));
  if (!options.tables.empty()) RemarkOnTables(source);
  return std::move(source.map);
}

absl::StatusOr<Map> LoadNamed(const std::string& name, const Options& options) {
  const std::optional<Epoch> epoch = ParseEpoch(name);
  ASSIGN_OR_RETURN(Source source,
                   epoch ? FetchMap(*epoch, options) : ReadMap(name, Duplicates::kRefuse));
  RETURN_IF_ERROR(ApplyNameMap(options.node_name_map, source.map.fabric));
  return std::move(source.map);
}

bool HasTables(const Map& map, const Options& options) {
  // A daemon's map always has tables. If the daemon could read none, blank tables are the truth.
  const Routes& routes = map.routing.routes;
  const auto has_entry = [](const Column& column) {
    return std::ranges::any_of(*column, [](PortNum port) { return port != kNoRoute; });
  };
  return !options.tables.empty() || map.epoch != Epoch{} ||
         routes.unread.size() < routes.switches.size() ||
         std::ranges::any_of(routes.columns, has_entry);
}

Map RoutedAnew(const Map& map) {
  const Progress progress("routing " + Pluralize(Count(map.fabric).adapters, "adapter"));
  return {.cluster = map.cluster,
          .mode = Mode::kRoute,
          .fabric = map.fabric,
          .routing = RouteFabric(map.fabric, ParallelForOnCores)};
}

absl::StatusOr<RoutedMap> LoadRoutedMap(const Options& options) {
  ASSIGN_OR_RETURN(Map map, LoadMap(options));
  if (HasTables(map, options)) return RoutedMap{std::move(map)};
  Remark(
      "{} has no tables, so these are the routes that mapperd would compute; "
      "--tables adds the switches' own",
      options.file);
  return RoutedMap{RoutedAnew(map), true};
}

absl::Status WriteResult(const Options& options, const std::string& path, std::string_view bytes) {
  if (path == "-") return ReplaceFile("/dev/stdout", bytes);
  ASSIGN_OR_RETURN(auto inputs, TableFiles(options));
  inputs.insert(inputs.end(), {options.file, options.node_name_map});
  for (const fs::path& input : inputs) {
    if (std::error_code absent; fs::equivalent(input, path, absent)) {
      return UsageError(fmt::format("{} is an input of this command; write to another file", path));
    }
  }
  return ReplaceFile(path, bytes);
}

absl::Status SaveMap(const Options& options, const std::string& path, const Map& map) {
  // In `mapctl save --tables lfts/*` with the path forgotten, `path` is the last of the LFT files.
  if (std::error_code absent; fs::is_regular_file(path, absent)) {
    ASSIGN_OR_RETURN(const auto old, ReadFile(path, kMaxDumpBytes));
    if (!old.empty() && !IsSavedMap(old)) {
      return UsageError(path +
                        " exists and is not a saved map; remove it, or write to another file");
    }
  }
  const auto bytes = CheckAndEncodeMap(map);
  return bytes.ok() ? WriteResult(options, path, *bytes) : bytes.status();
}

std::optional<Epoch> ParseEpoch(std::string_view word) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || end != word.end() || number == 0) return std::nullopt;
  return Epoch{number};
}

absl::StatusOr<Snapshot> LoadSnapshot(const Options& options) {
  if (IsOwnMap(options)) return OpenSnapshot(nullptr);
  const absl::StatusOr<Map> map = LoadMap(options);
  return map.ok() ? SnapshotOf(*map) : map.status();
}

absl::StatusOr<Snapshot> LoadRoutedSnapshot(const Options& options) {
  if (IsOwnMap(options)) return OpenSnapshot(nullptr);
  const absl::StatusOr<RoutedMap> routed = LoadRoutedMap(options);
  return routed.ok() ? SnapshotOf(routed->map) : routed.status();
}

std::string ClusterOf(const Snapshot& snapshot) {
  const auto info = snapshot.Info();
  return info ? info->cluster : "";  // If the map is damaged, the next look-up will say so.
}

std::vector<std::string> HostNames(const Snapshot& snapshot) {
  std::vector<std::string> names;
  while (const auto host = snapshot.Host(names.size())) names.push_back(Printable(host->name));
  return names;
}

std::string SuggestHost(const Snapshot& snapshot, const std::string& unknown) {
  static int calls = 0;
  if (++calls > 3) return "";
  return DidYouMean(unknown.substr(unknown.rfind('/') + 1), HostNames(snapshot));
}

ApiClient::Deadline DeadlineOf(const Options& options) {
  return std::chrono::system_clock::now() + options.timeout;
}

absl::StatusOr<ApiClient> ConnectToRead(const Options& options) {
  auto client = ApiClient::Connect(RunDir(), ApiClient::Role::kReader, DeadlineOf(options));
  if (!absl::IsUnavailable(client.status())) return client;
  const auto info = LoadSnapshot({}).value_or(Snapshot()).Info();
  if (!info) return client;  // This node has no map file either.
  return absl::UnavailableError(fmt::format(
      "no mapperd is running here. Its map file in {} (epoch {}, confirmed {}) still serves jobs "
      "and `mapctl hostfile`, `pick`, `env` and `exec`. For other commands, start mapperd "
      "(`journalctl -u 'mapperd*'` says why it ended), or read a dump or a saved map with --file",
      RunDir().string(), info->epoch, LocalTime(TimeOf(info->confirmed_at_ms))));
}

absl::Status Follow(ApiClient::Deadline deadline,
                    const std::function<bool(const WatchEvent&)>& take,
                    const std::function<void()>& on_loss) {
  for (;;) {
    bool heard = false;
    const auto client = ApiClient::Connect(RunDir(), ApiClient::Role::kWatcher, deadline);
    absl::Status status = !client.ok() ? client.status() : client->Watch([&](const auto& event) {
      heard = true;
      return take(event);
    });
    if (!absl::IsUnavailable(status)) return status;
    if (heard) on_loss();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    if (std::chrono::system_clock::now() >= deadline) {
      return absl::DeadlineExceededError(status.message());
    }
  }
}

absl::Status AwaitInstalled(Epoch epoch, ApiClient::Deadline deadline) {
  const Progress progress(
      epoch == Epoch{} ? "waiting for an installed map"
                       : fmt::format("waiting for the switches to hold epoch {}", Raw(epoch)));
  bool connected = false;
  absl::Status status = Follow(
      deadline,
      [&](const WatchEvent& event) {
        connected = true;
        return !event.installed || event.record.epoch < epoch;
      },
      [&] { connected = false; });
  if (!absl::IsDeadlineExceeded(status) || !connected) return status;
  return absl::DeadlineExceededError(fmt::format(
      "{} installed within --timeout; `mapctl status` says why",
      epoch == Epoch{} ? "no map was"
                       : fmt::format("epoch {} is committed, but was not", Raw(epoch))));
}

}  // namespace mapperd::mapctl
