#include "core/handover/engine_settings.h"

#include <algorithm>

#include "absl/strings/str_split.h"

namespace mapperd {
namespace {

std::vector<std::string> WordsOfSetting(std::string_view text) {
  return absl::StrSplit(std::string(text), absl::ByAnyChar(", \t\r\"'"), absl::SkipEmpty());
}

OldEngines EnginesAmong(std::vector<std::string> words) {
  const bool no_fallback = std::erase(words, "no_fallback") > 0;
  std::erase(words, "mapperd");
  std::erase(words, "(null)");  // How OpenSM writes a setting that has no value.
  return {std::move(words), no_fallback};
}

}  // namespace

OldEngines FindOldEngines(std::string_view in_use, std::string_view settings_file) {
  OldEngines engines = EnginesAmong(WordsOfSetting(in_use));
  if (!engines.names.empty()) return engines;
  const std::vector<std::string> lines = absl::StrSplit(std::string(settings_file), '\n');
  for (const std::string& line : lines) {
    std::vector<std::string> words = WordsOfSetting(line.substr(0, line.find('#')));
    if (words.empty() || words[0] != "routing_engine" || std::ranges::count(words, "mapperd") > 0) {
      continue;
    }
    words.erase(words.begin());
    engines = EnginesAmong(std::move(words));
  }
  return engines;
}

bool EngineUsesLanes(std::string_view engine) {
  return engine == "dfsssp" || engine == "lash" || engine == "nue" || engine == "torus-2QoS";
}

std::string LikelyEngine(const OldEngines& engines, bool may_need_lanes) {
  const auto with_lanes = std::ranges::find_if(engines.names, EngineUsesLanes);
  if (may_need_lanes && with_lanes != engines.names.end()) return *with_lanes;
  return engines.names.empty() ? "" : engines.names[0];
}

}  // namespace mapperd
