// mapctl draw.
#include <unistd.h>

#include <filesystem>

#include "core/fabric/find.h"
#include "tools/mapctl/doctor/examine.h"
#include "tools/mapctl/draw/data.h"
#include "tools/mapctl/draw/html.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

absl::StatusOr<draw::Subject> LoadSubject(const Options& options) {
  absl::StatusOr<Examination> examined = Examine(options);
  if (!examined.ok()) return examined.status();
  Map& map = examined->map;

  draw::Subject subject;
  subject.title =
      map.cluster.empty() ? std::filesystem::path(options.file).filename().native() : map.cluster;
  subject.diagnosis = *examined;
  if (!options.route.empty()) {
    const auto from = FindEndPort(map.fabric, options.route[0], map.cluster);
    if (!from.ok()) return from.status();
    const auto to = FindEndPort(map.fabric, options.route[1], map.cluster);
    if (!to.ok()) return to.status();
    subject.route = {(*from)->guid, (*to)->guid};
  }
  const bool computed = !HasTables(map, options);
  if (computed) map.routing = std::move(examined->computed);
  subject.routed = {std::move(map), computed};
  return subject;
}

}  // namespace

Result RunDraw(const Options& options) {
  if (options.output.empty() && !options.json && isatty(STDOUT_FILENO)) {
    return WrongCall("this is a page for a browser; add -o fabric.html, and open that file");
  }
  const Progress progress("drawing the fabric");
  const absl::StatusOr<draw::Subject> subject = LoadSubject(options);
  if (!subject.ok()) return subject.status();
  const Json data = draw::PageData(*subject);
  const std::string text = options.json ? ToString(data) + '\n' : draw::Html(data);
  if (options.output.empty()) {
    PrintRaw(text);
  } else if (absl::Status written = WriteResult(options, options.output, text); !written.ok()) {
    return written;
  }
  return Verdict::kFine;
}

}  // namespace mapperd::mapctl
