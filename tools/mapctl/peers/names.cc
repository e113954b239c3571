// mapctl names: the MPI port names that the caller may look up.
#include "common/requests/names.h"

#include "common/base/run_dir.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/peers/peers.h"

namespace mapperd::mapctl {
namespace {

struct ListedName {
  requests::NameEntry entry;
  std::string host;

  Time at() const { return Time(std::chrono::milliseconds(entry.granted_at_ms)); }
};

absl::StatusOr<std::vector<ListedName>> LoadNames(const std::string& cluster) {
  requests::Reply reply;
  try {
    reply = requests::AskDaemon(RunDir(), {requests::Kind::kNames, cluster});
  } catch (const std::system_error& error) {
    reply = {requests::Code::kUnavailable,
             fmt::format("cannot ask the daemon in {}: {}", RunDir().string(), error.what())};
  }
  if (!reply.ok()) return absl::UnavailableError(reply.body + SuggestPeer(cluster));
  std::vector<ListedName> names;
  for (requests::Unpacker from(reply.body); from.has_more();) {
    std::optional<requests::NameEntry> entry = requests::UnpackNameEntry(from.Text());
    if (!entry) return absl::DataLossError("the list of names cannot be read");
    names.push_back({*std::move(entry), from.Text()});
  }
  return names;
}

Json NameJson(const ListedName& listed) {
  return {{"name", listed.entry.name}, {"user", listed.entry.user},
          {"host", listed.host},       {"shared", listed.entry.is_shared},
          {"port", listed.entry.port}, {"published_at", listed.at()}};
}

}  // namespace

Result RunNames(const Options& options) {
  ASSIGN_OR_RETURN(const auto names, LoadNames(options.words.empty() ? "" : options.words[0]));
  TextTable table({"NAME", "USER", "HOST", "SHARED", "PUBLISHED", "PORT"});
  for (const ListedName& listed : names) {
    const requests::NameEntry& entry = listed.entry;
    table.Add(entry.name, entry.user, listed.host, entry.is_shared ? "yes" : "no",
              LocalTime(listed.at()), entry.port);
  }
  options.json ? PrintJson({{"names", ArrayOf(names, NameJson)}}) : table.Print();
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
