#include "tools/mapctl/json.h"

#include <cmath>

#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "core/util/printable.h"

void nlohmann::adl_serializer<mapperd::Time>::to_json(json& out, mapperd::Time time) {
  if (time == mapperd::Time{}) return;
  out = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(time), absl::UTCTimeZone());
}

namespace mapperd::mapctl {
namespace {

void Normalize(Json& json) {
  if (json.is_structured()) {
    for (Json& member : json) Normalize(member);
  } else if (auto* text = json.get_ptr<std::string*>()) {
    *text = Printable(*text);
  } else if (const auto* number = json.get_ptr<double*>()) {
    constexpr double kMaxExact = 1e15;  // A double holds every integer up to here.
    if (std::abs(*number) < kMaxExact && *number == std::trunc(*number))
      json = std::llround(*number);
  }
}

}  // namespace

std::string FormatJson(Json json) {
  Normalize(json);
  // Only a key can still be invalid UTF-8, and that must not throw.
  const std::string line = json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  return absl::StrReplaceAll(
      line, {{"<", "\\u003c"}, {">", "\\u003e"}, {"\u2028", "\\u2028"}, {"\u2029", "\\u2029"}});
}

}  // namespace mapperd::mapctl
