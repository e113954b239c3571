// mapctl save, which writes a map to a file, and mapctl generate, which prints a synthetic fabric.
#include "core/fabric/generate.h"
#include "core/formats/dump.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {

Result RunSave(const Options& options) {
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  const std::string& path = options.words[0];
  RETURN_IF_ERROR(SaveMap(options, path, map));
  if (options.json) {
    Json json = ToJson(Count(map.fabric));
    json.update({{"path", path}, {"epoch", Raw(map.epoch)}});
    PrintJson(json);
  } else {
    // Not on standard output, which may be the file.
    Remark("saved {} to {}", Text(Count(map.fabric)), path);
  }
  return ExitCode::kOk;
}

Result RunGenerate(const Options& options) {
  ASSIGN_OR_RETURN(const Fabric fabric, OrUsageError(Generate(options.words[0])));
  if (options.json) {
    Json json = ToJson(Count(fabric));
    json["name"] = options.words[0];
    PrintJson(json);
  } else {
    PrintRaw(FormatDump(fabric));
  }
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
