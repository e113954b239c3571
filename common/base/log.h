// The daemon's log, on standard error. spdlog stays out of this header, as it is slow to compile.
#pragma once

#include <string>
#include <string_view>

namespace mapperd {

enum class Severity { kDebug, kInfo, kWarning, kError };

void StartLog(const std::string& level);  // One of the names that the setting log_level takes.
void Log(Severity severity, std::string_view text);

}  // namespace mapperd
