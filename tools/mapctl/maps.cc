// mapctl save, generate and diff: whole maps.
#include "mapperd/fabric/changes.h"
#include "mapperd/fabric/generate.h"
#include "mapperd/fabric/text/dump.h"
#include "mapperd/verify/disturbance.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

std::vector<std::string> FabricChanges(const Map& a, const Map& b) {
  // A dump does not say who manages the subnet.
  const bool both_live = a.epoch != Epoch{} && b.epoch != Epoch{};
  std::vector<std::string> lines;
  for (const FabricChange& change : Changes(a.fabric, b.fabric)) {
    if (both_live || change.kind != FabricChange::Kind::kMasterChanged) {
      lines.push_back(ToString(change, a.fabric, b.fabric));
    }
  }
  return lines;
}

// Adds what `having` has drained and `lacking` has not.
void AddDrains(std::string_view verb, const Map& having, const Map& lacking,
               std::vector<std::string>& lines) {
  for (const PortId link : having.policy.drained_links) {
    if (lacking.policy.drained_links.contains(link)) continue;
    lines.push_back(fmt::format("{}: {}", verb, DisplayName(having.fabric, link)));
  }
  for (const Guid guid : having.policy.drained_nodes) {
    if (lacking.policy.drained_nodes.contains(guid)) continue;
    lines.push_back(fmt::format("{}: {}", verb, DisplayName(having.fabric, guid)));
  }
}

}  // namespace

Result RunSave(const Options& options) {
  const absl::StatusOr<Map> map = LoadMap(options);
  if (!map.ok()) return map.status();
  const std::string& path = options.words[0];
  if (absl::Status status = SaveMap(options, path, *map); !status.ok()) return status;
  if (options.json) {
    Json::Object json = ToJson(Count(map->fabric));
    json.insert({{"path", path}, {"epoch", Raw(map->epoch)}});
    PrintJson(json);
  } else {
    // Not on standard output, which may be the file.
    Remark(fmt::format("saved {} to {}", Text(Count(map->fabric)), path));
  }
  return Verdict::kFine;
}

Result RunGenerate(const Options& options) {
  const absl::StatusOr<Fabric> fabric = Generate(options.words[0]);
  if (!fabric.ok()) return WrongCall(std::string(fabric.status().message()));
  if (options.json) {
    Json::Object json = ToJson(Count(*fabric));
    json["name"] = options.words[0];
    PrintJson(json);
  } else {
    PrintRaw(FormatDump(*fabric));
  }
  return Verdict::kFine;
}

Result RunDiff(const Options& options) {
  const bool both_named = options.words.size() == 2;
  if (both_named && !(options.file.empty() && options.tables.empty())) {
    return WrongCall("--file and --tables give the second map, so name only the first");
  }
  const absl::StatusOr<Map> a = LoadNamed(options.words[0], options);
  if (!a.ok()) return a.status();
  const absl::StatusOr<Map> b =
      both_named ? LoadNamed(options.words[1], options) : LoadMap(options);
  if (!b.ok()) return b.status();

  std::vector<std::string> changes = FabricChanges(*a, *b);
  AddDrains("drained", *b, *a, changes);
  AddDrains("undrained", *a, *b, changes);
  if (a->policy.frozen != b->policy.frozen) {
    changes.emplace_back(b->policy.frozen ? "frozen" : "thawed");
  }
  std::optional<Disturbance> routes;
  if (a->routing.routes.unread.empty() && b->routing.routes.unread.empty()) {
    routes = Compare(a->fabric, a->routing.routes, b->fabric, b->routing.routes);
  }
  if (options.json) {
    PrintJson(
        Json::Object{{"changes", ArrayOf(changes)}, {"routes", routes ? ToJson(*routes) : Json()}});
    return Verdict::kFine;
  }
  for (const std::string& change : changes) PrintLine(change);
  if (changes.empty()) PrintLine("The fabrics are the same.");
  PrintLine(routes ? Text(*routes) + "."
                   : "Routes are not compared: tables are missing or incomplete.");
  return Verdict::kFine;
}

}  // namespace mapperd::mapctl
