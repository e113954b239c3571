#include "common/base/log.h"

#include <array>

#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace mapperd {

void StartLog(const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("mapperd"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$: %v");
  spdlog::set_level(spdlog::level::from_str(level));
}

void Log(Severity severity, std::string_view text) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  // spdlog makes its first logger on demand, under a guard that ThreadSanitizer cannot see.
  [[maybe_unused]] static const bool kHasLogger = spdlog::default_logger_raw() != nullptr;
  spdlog::default_logger_raw()->log(kLevels[static_cast<std::size_t>(severity)],
                                    spdlog::string_view_t(text.data(), text.size()));
}

}  // namespace mapperd
