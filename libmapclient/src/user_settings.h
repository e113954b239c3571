// What a job's runtimes have been told already, and by whom.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace mapclient {

using Variables = std::map<std::string, std::string, std::less<>>;

// Empty if it is not set.
std::string ValueOf(const Variables& variables, std::string_view name);
// The pieces that are not empty.
std::vector<std::string> Split(std::string_view text, std::string_view separators);
// "NAME=VALUE" each. Of two with one name the first counts, as for getenv().
Variables ParseVariables(const std::vector<std::string>& entries);

// What the runtimes' own files set, under the names of the matching variables. A variable would
// override such a file or, as if_include beside if_exclude, make Open MPI give up.
struct FileSettings {
  Variables user;
  Variables site;
};
FileSettings ReadFileSettings(const Variables& environment);

}  // namespace mapclient
