// A set of environment variables, held in a map. Header-only, since libmapclient uses it too.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "common/base/words.h"

namespace mapclient {

using Variables = std::map<std::string, std::string, std::less<>>;

// Returns an empty string if the variable is not set.
inline std::string ValueOf(const Variables& variables, std::string_view name) {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

// Parses "NAME=VALUE" entries. If a name comes twice, its first entry counts, as for getenv().
inline Variables ParseVariables(const Words& entries) {
  Variables variables;
  for (const std::string& entry : entries) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos) continue;
    variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return variables;
}

// Returns a "NAME=VALUE" entry for each item of any map of strings.
Words EntriesOf(const auto& variables) {
  Words entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.emplace_back(name + '=').append(value);
  return entries;
}

}  // namespace mapclient
