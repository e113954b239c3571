// mapctl draw: the fabric as one self-contained HTML page.
#include <unistd.h>

#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "common/mapfile/file_image.h"
#include "core/fabric/find.h"
#include "core/util/status_macros.h"
#include "tools/mapctl/doctor/examine.h"
#include "tools/mapctl/draw/data.h"
#include "tools/mapctl/draw/page.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

std::string PolicyHash(std::string_view source) {
  const auto digest = mapfile::Sha256(source);
  return "sha256-" + absl::Base64Escape(std::string(digest.begin(), digest.end()));
}

// Puts the files of page/ and the fabric's data together as one document. Its content security
// policy lets a browser run the page's own script and style, and load or run nothing else.
std::string Html(const std::string& json) {
  // FormatJson escapes every "<", so the data cannot end its <script> element. All markers are
  // replaced in one pass, so a name that spells a marker is left alone.
  return absl::StrReplaceAll(draw::kPageHtml, {{"@STYLE_HASH@", PolicyHash(draw::kPageStyle)},
                                               {"@SCRIPT_HASH@", PolicyHash(draw::kPageScript)},
                                               {"@STYLE@", draw::kPageStyle},
                                               {"@SCRIPT@", draw::kPageScript},
                                               {"@DATA@", json}});
}

absl::StatusOr<draw::Subject> LoadSubject(const DrawOptions& options) {
  ASSIGN_OR_RETURN(Examination examined, Examine(options));
  Map& map = examined.map;

  draw::Subject subject;
  subject.title =
      map.cluster.empty() ? std::filesystem::path(options.file).filename().native() : map.cluster;
  subject.diagnosis = examined;
  if (!options.route.empty()) {
    ASSIGN_OR_RETURN(const EndPort* from, FindEndPort(map.fabric, options.route[0], map.cluster));
    ASSIGN_OR_RETURN(const EndPort* to, FindEndPort(map.fabric, options.route[1], map.cluster));
    subject.route = {from->guid, to->guid};
  }
  const bool computed = !HasTables(map, options);
  if (computed) map.routing = std::move(examined.computed);
  subject.routed = {std::move(map), computed};
  return subject;
}

}  // namespace

Result RunDraw(const DrawOptions& options) {
  if (options.output.empty() && !options.json && isatty(STDOUT_FILENO)) {
    return UsageError("this is a page for a browser; add -o fabric.html, and open that file");
  }
  const Progress progress("drawing the fabric");
  ASSIGN_OR_RETURN(const draw::Subject subject, LoadSubject(options));
  std::string text = FormatJson(draw::PageData(subject));
  if (!options.json) text = Html(text);
  if (options.output.empty()) PrintRaw(text);
  if (!options.output.empty()) RETURN_IF_ERROR(WriteResult(options, options.output, text));
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
