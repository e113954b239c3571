// JSON as a plain value, so that only one file needs protobuf's printer.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/fabric/ids.h"

namespace mapperd::mapctl {

struct Json {
  using Array = std::vector<Json>;
  using Object = std::map<std::string, Json>;

  Json() = default;  // null
  template <std::same_as<bool> Bool>
  Json(Bool truth) : value(truth) {}
  // Always a JSON number, where protobuf would quote a 64-bit integer. Exact up to 10^15.
  template <typename Number>
    requires(std::is_arithmetic_v<Number> && !std::same_as<Number, bool>)
  Json(Number number) : value(static_cast<double>(number)) {}
  // Any bytes: those that are not printable UTF-8 are escaped, as on a terminal.
  template <std::convertible_to<std::string_view> Text>
  Json(const Text& text) : value(std::string(text)) {}
  Json(Guid guid) : value(ToString(guid)) {}
  Json(Time time);  // RFC 3339 in UTC, or null for the zero time.
  Json(Array items) : value(std::move(items)) {}
  Json(Object members) : value(std::move(members)) {}

  // Not inline: GCC 12 then warns, wrongly, that the variant may be uninitialized.
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(Json other) noexcept;
  ~Json();

  std::variant<std::monostate, bool, double, std::string, Array, Object> value;
};

// An array of `describe(item)`, or of the items themselves.
template <typename Range, typename Describe = std::identity>
Json::Array ArrayOf(const Range& items, Describe describe = {}) {
  Json::Array array;
  for (const auto& item : items) array.emplace_back(describe(item));
  return array;
}

// One line with no newline, its keys in alphabetical order.
std::string ToString(const Json& json);

}  // namespace mapperd::mapctl
