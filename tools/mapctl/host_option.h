#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/host_list.h"

namespace mapperd::mapctl {

// The value of an option that names hosts: a list, or "@FILE". A bad list is a wrong call.
absl::StatusOr<std::vector<ListedHost>> ReadHostOption(const char* option, const std::string& text);

}  // namespace mapperd::mapctl
