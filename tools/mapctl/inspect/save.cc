// mapctl save and generate: whole maps.
#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {

Result RunSave(const Options& options) {
  const absl::StatusOr<Map> map = LoadMap(options);
  if (!map.ok()) return map.status();
  const std::string& path = options.words[0];
  if (absl::Status status = SaveMap(options, path, *map); !status.ok()) return status;
  if (options.json) {
    Json json = ToJson(Count(map->fabric));
    json.update({{"path", path}, {"epoch", Raw(map->epoch)}});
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
    Json json = ToJson(Count(*fabric));
    json["name"] = options.words[0];
    PrintJson(json);
  } else {
    PrintRaw(FormatDump(*fabric));
  }
  return Verdict::kFine;
}

}  // namespace mapperd::mapctl
