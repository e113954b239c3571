#include "tools/mapctl/source.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "common/base/files.h"
#include "common/base/threads.h"
#include "common/codec/codec.h"
#include "core/formats/dump.h"
#include "core/formats/name_map.h"
#include "core/formats/tables.h"
#include "core/routing/router.h"
#include "core/util/counting.h"
#include "tools/mapctl/daemon.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

namespace fs = std::filesystem;

enum class Duplicates : std::uint8_t { kRefuse, kList };

absl::StatusOr<Source> SourceOf(absl::StatusOr<Map> map) {
  if (!map.ok()) return map.status();
  return Source{*std::move(map)};
}

absl::StatusOr<Dump> ReadDump(const std::string& path, std::string_view text, Duplicates rule) {
  if (rule == Duplicates::kList) return ParseDumpWithDuplicates(path, text);
  auto fabric = ParseDump(path, text);
  if (!fabric.ok()) return fabric.status();
  return Dump{*std::move(fabric)};
}

absl::StatusOr<Source> ReadMap(const std::string& path, Duplicates rule) {
  const Progress progress("reading " + path);
  const auto bytes = ReadFile(path == "-" ? "/dev/stdin" : path, kMaxDumpBytes);
  if (!bytes.ok()) return bytes.status();
  if (IsSavedMap(*bytes)) {
    absl::StatusOr<Map> map = DecodeMap(*bytes);
    if (map.ok()) return SourceOf(std::move(map));
    return absl::Status(map.status().code(), path + ": " + std::string(map.status().message()));
  }
  auto dump = ReadDump(path, *bytes, rule);
  if (!dump.ok()) return dump.status();
  Source source{{.fabric = std::move(dump->fabric)}, std::move(dump->duplicates)};
  source.map.routing.routes = RoutesFromTables(source.map.fabric, {});
  return source;
}

absl::StatusOr<Source> FetchMap(Epoch epoch, const Options& options) {
  const Progress progress("asking the daemon for the map");
  const auto client = ConnectToRead(options);
  return SourceOf(client.ok() ? client->GetMap(epoch) : client.status());
}

absl::StatusOr<Source> Renamed(absl::StatusOr<Source> source, const Options& options) {
  if (!source.ok() || options.node_name_map.empty()) return source;
  const auto text = ReadFile(options.node_name_map, kMaxNameMapBytes);
  if (!text.ok()) return text.status();
  const auto names = ParseNameMap(options.node_name_map, *text);
  if (!names.ok()) return names.status();
  Fabric& fabric = source->map.fabric;
  const auto is_here = [&](const auto& entry) {
    return fabric.Find(entry.first) || fabric.FindEndPort(entry.first);
  };
  if (std::ranges::none_of(*names, is_here)) {
    Remark(options.node_name_map + " names no node of this fabric");
  }
  fabric = WithNames(fabric, *names);
  return source;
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

// Replaces the source's routes with those of --tables.
absl::Status ReadRoutes(const Options& options, Source& source) {
  const Progress progress("reading the tables");
  const Fabric& fabric = source.map.fabric;
  const auto files = TableFiles(options);
  if (!files.ok()) return files.status();
  absl::flat_hash_map<Guid, std::pair<std::size_t, fs::path>> seen;
  std::vector<Table> tables;
  int strangers = 0;
  std::vector<std::string> without_table;  // As an ibroute that got no answer leaves one.
  for (const fs::path& file : *files) {
    const auto text = ReadFile(file == "-" ? "/dev/stdin" : file, kMaxTablesBytes);
    if (!text.ok()) return text.status();
    auto parsed = ParseTables(file.native(), *text);
    if (!parsed.ok()) return parsed.status();
    if (parsed->empty()) without_table.push_back(file.native());
    for (Table& table : *parsed) {
      if (!fabric.RowOf(table.node)) {
        ++strangers;
        continue;
      }
      const auto [earlier, is_new] = seen.try_emplace(table.node, tables.size(), file);
      auto& [index, origin] = earlier->second;
      if (is_new) {
        tables.push_back(std::move(table));
      } else if (Contradict(table, tables[index])) {
        return absl::InvalidArgumentError(
            fmt::format("{} and {} hold different tables for {}; give only one of them",
                        origin.native(), file.native(), DisplayName(fabric, table.node)));
      } else if (IsFuller(table, tables[index])) {
        tables[index] = std::move(table);
        origin = file;
      }
    }
  }
  for (const Table& table : tables) {
    if (!table.complete) source.incomplete_files[table.node] = seen[table.node].second.native();
  }
  if (!without_table.empty() && without_table.size() == files->size()) {
    return absl::InvalidArgumentError(
        fmt::format("{}: no unicast table found: expected the output of ibroute or dump_fts, or "
                    "opensm-lfts.dump",
                    without_table[0]));
  }
  if (tables.empty()) {
    return absl::InvalidArgumentError("--tables holds no table of any switch in this fabric");
  }
  if (!without_table.empty()) {
    Remark(fmt::format("left out {} with no unicast table, such as {}",
                       Counted(without_table.size(), "file"), without_table[0]));
  }
  if (strangers > 0) {
    Remark(
        fmt::format("left out {} of switches that this fabric lacks", Counted(strangers, "table")));
  }
  source.map.mode = Mode::kObserve;
  source.map.routing = {.routes = RoutesFromTables(fabric, tables)};
  return absl::OkStatus();
}

absl::StatusOr<Source> Load(const Options& options, Duplicates rule) {
  absl::StatusOr<Source> source =
      Renamed(options.file.empty() ? FetchMap({}, options) : ReadMap(options.file, rule), options);
  if (!source.ok() || options.tables.empty()) return source;
  if (absl::Status read = ReadRoutes(options, *source); !read.ok()) return read;
  return source;
}

void RemarkOnTables(const Source& source) {
  const Fabric& fabric = source.map.fabric;
  std::vector<Guid> missing;
  for (const Guid node : source.map.routing.routes.unread) {
    if (const auto file = source.incomplete_files.find(node);
        file != source.incomplete_files.end()) {
      Remark(fmt::format("{}: the table of {} is incomplete", file->second,
                         DisplayName(fabric, node)));
    } else {
      missing.push_back(node);
    }
  }
  if (missing.empty()) return;
  Remark(fmt::format("--tables lacks {}, such as that of {}, so some routes are unknown",
                     Counted(missing.size(), "table"), DisplayName(fabric, missing[0])));
}

}  // namespace

absl::StatusOr<Source> LoadSource(const Options& options) {
  return Load(options, Duplicates::kList);
}

absl::StatusOr<Map> LoadMap(const Options& options) {
  absl::StatusOr<Source> source = Load(options, Duplicates::kRefuse);
  if (!source.ok()) return source.status();
  if (!options.tables.empty()) RemarkOnTables(*source);
  return std::move(source->map);
}

absl::StatusOr<Map> LoadNamed(const std::string& name, const Options& options) {
  const std::optional<Epoch> epoch = ParseEpoch(name);
  absl::StatusOr<Source> source =
      Renamed(epoch ? FetchMap(*epoch, options) : ReadMap(name, Duplicates::kRefuse), options);
  if (!source.ok()) return source.status();
  return std::move(source->map);
}

bool HasTables(const Map& map, const Options& options) {
  // A daemon's tables count even if it could read none: blank ones are then the truth.
  const Routes& routes = map.routing.routes;
  return !options.tables.empty() || map.epoch != Epoch{} ||
         routes.unread.size() < routes.switches.size() ||
         std::ranges::any_of(
             routes.columns,
             [](const Column& column) {
               return std::ranges::any_of(*column, [](PortNum port) { return port != kNoRoute; });
             });
}

Map RoutedAnew(const Map& map) {
  const Progress progress("routing " + Counted(Count(map.fabric).adapters, "adapter"));
  return {.cluster = map.cluster,
          .mode = Mode::kRoute,
          .fabric = map.fabric,
          .routing = RouteFabric(map.fabric, OnAllCores)};
}

absl::StatusOr<RoutedMap> LoadRoutedMap(const Options& options) {
  absl::StatusOr<Map> map = LoadMap(options);
  if (!map.ok()) return map.status();
  if (HasTables(*map, options)) return RoutedMap{*std::move(map)};
  Remark(
      fmt::format("{} has no tables, so these are the routes that mapperd would compute; "
                  "--tables adds the switches' own",
                  options.file));
  return RoutedMap{RoutedAnew(*map), true};
}

absl::Status WriteResult(const Options& options, const std::string& path, std::string_view bytes) {
  if (path == "-") return ReplaceFile("/dev/stdout", bytes);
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
