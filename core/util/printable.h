#pragma once

#include <string>
#include <string_view>

namespace mapperd {

// Returns `text` with control characters and invalid UTF-8 escaped as \xNN. The result is safe to
// put in a message or on a terminal.
std::string Printable(std::string_view text);

}  // namespace mapperd
