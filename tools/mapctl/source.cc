#include "tools/mapctl/source.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "mapperd/fabric/text/dump.h"
#include "mapperd/fabric/text/name_map.h"
#include "mapperd/fabric/text/tables.h"
#include "mapperd/host/files.h"
#include "mapperd/host/threads.h"
#include "mapperd/routing/router.h"
#include "mapperd/store/codec.h"
#include "tools/mapctl/daemon.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Map> ReadMap(const std::string& path) {
  const auto bytes = ReadFile(path, kMaxDumpBytes);
  if (!bytes.ok()) return bytes.status();
  if (IsSavedMap(*bytes)) {
    absl::StatusOr<Map> map = DecodeMap(*bytes);
    if (map.ok()) return map;
    return absl::Status(map.status().code(), path + ": " + std::string(map.status().message()));
  }
  auto fabric = ParseDump(path, *bytes);
  if (!fabric.ok()) return fabric.status();
  Map map{.fabric = *std::move(fabric)};
  map.routing.routes = RoutesFromTables(map.fabric, {});
  return map;
}

absl::StatusOr<Map> FetchMap(Epoch epoch, const Options& options) {
  const auto client = ConnectToRead(options);
  return client.ok() ? client->GetMap(epoch) : client.status();
}

absl::StatusOr<Map> Renamed(absl::StatusOr<Map> map, const Options& options) {
  if (!map.ok() || options.node_name_map.empty()) return map;
  const auto text = ReadFile(options.node_name_map, kMaxNameMapBytes);
  if (!text.ok()) return text.status();
  const auto names = ParseNameMap(options.node_name_map, *text);
  if (!names.ok()) return names.status();
  map->fabric = WithNames(map->fabric, *names);
  return map;
}

// The files that --tables names. Of a folder, those that are not hidden.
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

absl::StatusOr<Routes> ReadRoutes(const Fabric& fabric, const Options& options) {
  const auto files = TableFiles(options);
  if (!files.ok()) return files.status();
  absl::flat_hash_map<Guid, std::pair<std::size_t, fs::path>> seen;
  std::vector<Table> tables;
  int strangers = 0;
  for (const fs::path& file : *files) {
    const auto text = ReadFile(file, kMaxTablesBytes);
    if (!text.ok()) return text.status();
    auto parsed = ParseTables(file.native(), *text);
    if (!parsed.ok()) return parsed.status();
    for (Table& table : *parsed) {
      if (!fabric.RowOf(table.node)) {
        ++strangers;
        continue;
      }
      const std::string name = DisplayName(*fabric.Find(table.node));
      if (!table.complete) {
        Remark(fmt::format("{}: the table of {} is incomplete", file.native(), name));
      }
      const auto [earlier, is_new] = seen.try_emplace(table.node, tables.size(), file);
      if (is_new) {
        tables.push_back(std::move(table));
      } else if (tables[earlier->second.first] != table) {
        return absl::InvalidArgumentError(
            fmt::format("{} and {} hold different tables for {}; give only one of them",
                        earlier->second.second.native(), file.native(), name));
      }
    }
  }
  if (tables.empty()) {
    return absl::InvalidArgumentError("--tables holds no table of any switch in this fabric");
  }
  if (strangers > 0) {
    Remark(
        fmt::format("left out {} of switches that this fabric lacks", Counted(strangers, "table")));
  }
  return RoutesFromTables(fabric, tables);
}

}  // namespace

absl::StatusOr<Map> LoadMap(const Options& options) {
  absl::StatusOr<Map> map =
      Renamed(options.file.empty() ? FetchMap({}, options) : ReadMap(options.file), options);
  if (!map.ok() || options.tables.empty()) return map;
  auto routes = ReadRoutes(map->fabric, options);
  if (!routes.ok()) return routes.status();
  map->mode = Mode::kObserve;
  map->routing = {.routes = *std::move(routes)};
  return map;
}

absl::StatusOr<Map> LoadNamed(const std::string& name, const Options& options) {
  const std::optional<Epoch> epoch = ParseEpoch(name);
  return Renamed(epoch ? FetchMap(*epoch, options) : ReadMap(name), options);
}

bool HasTables(const Map& map) {
  // A daemon's tables count even if it could read none: blank ones are then the truth.
  const Routes& routes = map.routing.routes;
  return map.epoch != Epoch{} || routes.unread.size() < routes.switches.size() ||
         std::ranges::any_of(
             routes.columns,
             [](const Column& column) {
               return std::ranges::any_of(*column, [](PortNum port) { return port != kNoRoute; });
             });
}

Map RoutedAnew(const Map& map) {
  return {.cluster = map.cluster,
          .mode = Mode::kRoute,
          .fabric = map.fabric,
          .routing = RouteFabric(map.fabric, OnAllCores)};
}

absl::StatusOr<RoutedMap> LoadRoutedMap(const Options& options) {
  absl::StatusOr<Map> map = LoadMap(options);
  if (!map.ok()) return map.status();
  if (HasTables(*map) || !options.tables.empty()) return RoutedMap{*std::move(map)};
  Remark(
      fmt::format("{} has no tables, so these are the routes that mapperd would compute; "
                  "--tables adds the switches' own",
                  options.file));
  return RoutedMap{RoutedAnew(*map), true};
}

absl::Status WriteResult(const Options& options, const std::string& path, std::string_view bytes) {
  auto inputs = TableFiles(options);
  if (!inputs.ok()) return inputs.status();
  inputs->insert(inputs->end(), {options.file, options.node_name_map});
  for (const fs::path& input : *inputs) {
    if (std::error_code absent; fs::equivalent(input, path, absent)) {
      return WrongCall(fmt::format("{} is an input of this command; write to another file", path));
    }
  }
  return ReplaceFile(path, bytes);
}

absl::Status SaveMap(const Options& options, const std::string& path, const Map& map) {
  // After `--tables lfts/*` with the path forgotten, this would be the last of the tables.
  if (std::error_code absent; fs::is_regular_file(path, absent)) {
    const auto old = ReadFile(path, kMaxDumpBytes);
    if (!old.ok()) return old.status();
    if (!old->empty() && !IsSavedMap(*old)) {
      return WrongCall(path + " exists and is no saved map; remove it, or write to another file");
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

}  // namespace mapperd::mapctl
