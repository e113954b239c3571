// Implements mapclient_settings.h. It takes the variables that choices.h proposes, drops those that
// the user has set, and records the rest.
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "libmapclient/src/choices.h"
#include "libmapclient/src/snapshot.h"
#include "libmapclient/src/user_settings.h"
#include "mapclient_settings.h"

struct mapc_settings {
  std::vector<std::pair<std::string, std::optional<std::string>>> changes;
  std::vector<std::string> kept;
  mapc_transport transport = MAPC_TRANSPORT_NONE;
  std::string text;
};

namespace mapclient {
namespace {

// Records the variables that the library has set, as "1;NAME=VALUE;...", where 1 is the version. A
// later version may only add entries that contain no '='.
constexpr char kRecordVariable[] = "OMPI_MAPPERD_SET";

// Whether the user's UCX_TLS allows a transport for verbs devices or, if `verbs` is false, for TCP.
// UCX_TLS is a list of transports, or "^" followed by the transports to avoid.
bool UcxCanUse(const std::string& tls, bool verbs) {
  const Words names = Split(tls, "^,");
  const auto has = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  if (names.empty() || has("all")) return true;
  if (tls.starts_with('^')) return !has(verbs ? "ib" : "tcp");
  if (!verbs) return has("tcp");
  return has("ib") || std::ranges::any_of(names, [](const std::string& name) {
           return name.starts_with("rc") || name.starts_with("ud") || name.starts_with("dc");
         });
}

mapc_settings Decide(OwnDevices own, Variables environment) {
  if (own.networks.empty()) {
    own.networks = NetworksWithOwnAddress(Split(ValueOf(environment, MAPC_NETWORKS_VARIABLE), ","));
  }
  const Variables recorded = ParseVariables(Split(ValueOf(environment, kRecordVariable), ";"));
  const Words keep = Split(ValueOf(environment, MAPC_KEEP_VARIABLE), ", ");
  FileSettings files = ReadFileSettings(environment);
  const std::vector<Choice> choices = Choose(own, ValueOf(files.site, kPml));
  // The site's file usually has these from the distribution, so they do not count as a user's
  // choice.
  for (const char* name : {kPml, "OMPI_MCA_btl", "OMPI_MCA_mtl"}) files.site.erase(name);

  Variables ours;
  for (const auto& [name, value] : recorded) {
    if (ValueOf(environment, name) == value) ours.insert(environment.extract(name));
  }
  Variables& users = environment;
  users.merge(files.user);
  users.merge(files.site);
  const auto is_users = [&](const std::string& name) {
    return users.contains(name) || std::ranges::count(keep, name) > 0;
  };

  mapc_settings settings;
  if (!own.networks.empty())
    settings.changes.emplace_back(MAPC_NETWORKS_VARIABLE, Join(own.networks));
  std::string record;
  for (const Choice& choice : choices) {
    const bool kept = std::ranges::count(keep, "all") > 0 || is_users(choice.name) ||
                      std::ranges::any_of(choice.rivals, is_users) ||
                      (choice.name == "UCX_NET_DEVICES" && !choice.value.empty() &&
                       !UcxCanUse(ValueOf(users, "UCX_TLS"), !own.verbs.empty()));
    if (kept) settings.kept.push_back(choice.name);
    if (!kept && !choice.value.empty()) {
      settings.changes.emplace_back(choice.name, choice.value);
      record += ';' + choice.name + '=' + choice.value;
    } else if (ours.contains(choice.name)) {
      settings.changes.emplace_back(choice.name, std::nullopt);
    }
  }
  if (!record.empty()) {
    settings.changes.emplace_back(kRecordVariable, '1' + record);
  } else if (users.contains(kRecordVariable)) {
    settings.changes.emplace_back(kRecordVariable, std::nullopt);
  }

  if (!own.verbs.empty()) {
    settings.transport = MAPC_TRANSPORT_VERBS;
    settings.text = "RDMA on " + Join(own.verbs);
  } else if (!own.interfaces.empty()) {
    settings.transport = MAPC_TRANSPORT_IP;
    settings.text = "TCP on " + Join(own.interfaces);
  } else {
    settings.text = own.why_none;
  }
  return settings;
}

}  // namespace
}  // namespace mapclient

using namespace mapclient;

mapc_status mapc_settings_open(const char* run_dir, const char* const* environment,
                               mapc_settings** settings) {
  if (!settings) return MAPC_ERR_INVALID;
  return Guarded([&] {
    const Words entries = WordsAt(environment ? environment : environ);
    mapc_settings decided = Decide(FindOwnDevices(run_dir), ParseVariables(entries));
    *settings = std::make_unique<mapc_settings>(std::move(decided)).release();
    return MAPC_OK;
  });
}

void mapc_settings_close(mapc_settings* settings) { delete settings; }

const char* mapc_settings_name(const mapc_settings* settings, uint32_t index) {
  if (!settings || index >= settings->changes.size()) return nullptr;
  return settings->changes[index].first.c_str();
}

const char* mapc_settings_value(const mapc_settings* settings, uint32_t index) {
  if (!settings || index >= settings->changes.size()) return nullptr;
  const std::optional<std::string>& value = settings->changes[index].second;
  return value ? value->c_str() : nullptr;
}

const char* mapc_settings_kept(const mapc_settings* settings, uint32_t index) {
  return settings && index < settings->kept.size() ? settings->kept[index].c_str() : nullptr;
}

mapc_transport mapc_settings_transport(const mapc_settings* settings) {
  return settings ? settings->transport : MAPC_TRANSPORT_NONE;
}

const char* mapc_settings_text(const mapc_settings* settings) {
  return settings ? settings->text.c_str() : "";
}
