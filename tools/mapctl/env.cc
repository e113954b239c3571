// mapctl env: this host's settings for a job, as lines for a shell.
#include "common/base/words.h"
#include "fmt/format.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/launch.h"
#include "tools/mapctl/output.h"

namespace mapperd::mapctl {
namespace {

Json TransportOf(const mapc_settings* settings) {
  const mapc_transport transport = mapc_settings_transport(settings);
  if (transport == MAPC_TRANSPORT_NONE) return {};
  return transport == MAPC_TRANSPORT_VERBS ? "verbs" : "ip";
}

}  // namespace

Result RunEnv(const Options& options) {
  const absl::StatusOr<JobSettings> opened = OpenJobSettings();
  if (!opened.ok()) return opened.status();
  const mapc_settings* settings = opened->get();
  Json::Object set;
  Json::Array unset;
  std::string script;  // With no comment: an unquoted $(mapctl env) becomes one line.
  for (std::uint32_t i = 0; const char* name = mapc_settings_name(settings, i); ++i) {
    if (const char* value = mapc_settings_value(settings, i)) {
      set[name] = value;
      script += fmt::format("export {}={};\n", name, mapclient::ShellWord(value));
    } else {
      unset.emplace_back(name);
      script += fmt::format("unset {};\n", name);
    }
  }
  std::vector<std::string> kept;
  while (const char* name = mapc_settings_kept(settings, kept.size())) kept.emplace_back(name);

  if (options.json) {
    PrintJson(Json::Object{{"transport", TransportOf(settings)},
                           {"summary", mapc_settings_text(settings)},
                           {"set", std::move(set)},
                           {"unset", std::move(unset)},
                           {"kept", ArrayOf(kept)}});
  } else {
    PrintRaw(script);
    if (!kept.empty()) Remark(fmt::format("left to your own settings: {}", fmt::join(kept, ", ")));
  }
  if (mapc_settings_transport(settings) != MAPC_TRANSPORT_NONE) return Verdict::kFine;
  Remark(fmt::format("no device is chosen: {}", mapc_settings_text(settings)));
  return Verdict::kFinding;
}

}  // namespace mapperd::mapctl
