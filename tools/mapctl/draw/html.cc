#include "tools/mapctl/draw/html.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "common/mapfile/file_image.h"

namespace mapperd::mapctl::draw {
namespace {

std::string PolicyHash(std::string_view source) {
  const auto digest = edition::Sha256(source);
  return "sha256-" + absl::Base64Escape(std::string(digest.begin(), digest.end()));
}

}  // namespace

std::string Html(const Json& data) {
  // Only a "<" can end the data's element, and JSON has none outside its strings.
  const std::string text = absl::StrReplaceAll(ToString(data), {{"<", "\\u003c"}});
  // One pass, so a name that spells a marker is not replaced in turn.
  return absl::StrReplaceAll(kPageHtml, {{"@STYLE_HASH@", PolicyHash(kPageStyle)},
                                         {"@SCRIPT_HASH@", PolicyHash(kPageScript)},
                                         {"@STYLE@", kPageStyle},
                                         {"@SCRIPT@", kPageScript},
                                         {"@DATA@", text}});
}

}  // namespace mapperd::mapctl::draw
