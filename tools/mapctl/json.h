// The JSON that mapctl prints for scripts.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "core/fabric/ids.h"

// A GUID is a string, such as "0x0002c90300080e85".
template <>
struct nlohmann::adl_serializer<mapperd::Guid> {
  static void to_json(json& out, mapperd::Guid guid) { out = ToString(guid); }
};

// A time is RFC 3339 in UTC. The zero time is null.
template <>
struct nlohmann::adl_serializer<mapperd::Time> {
  static void to_json(json& out, mapperd::Time time);
};

// An empty optional is null.
template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    out = value ? json(*value) : json();
  }
};

namespace mapperd::mapctl {

using Json = nlohmann::json;

// Returns an array of `describe(item)` for each item.
template <typename Range, typename Describe = std::identity>
Json ArrayOf(const Range& items, Describe describe = {}) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(describe(item));
  return array;
}

// Returns one line, with its newline. Scripts may rely on these properties:
//   - Keys are sorted.
//   - A whole number has no fraction: 200, never 200.0.
//   - Strings may hold any bytes. Those that are not printable UTF-8 become text such as \xff.
//   - "<", ">" and Unicode's line separators appear only as \u escapes.
std::string FormatJson(Json json);

}  // namespace mapperd::mapctl
