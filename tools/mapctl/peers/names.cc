// mapctl names: the MPI port names that the caller may look up.
#include "common/requests/names.h"

#include "common/base/run_dir.h"
#include "tools/mapctl/commands.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/peers/peers.h"

namespace mapperd::mapctl {
namespace {

// Returns the daemon's list, in which each packed entry is followed by its host.
absl::StatusOr<std::string> FetchNames(const std::string& cluster) {
  requests::Reply reply;
  try {
    reply = requests::AskDaemon(RunDir(), {requests::Kind::kNames, cluster});
  } catch (const std::system_error& error) {
    reply = {requests::Code::kUnavailable,
             fmt::format("cannot ask the daemon in {}: {}", RunDir().string(), error.what())};
  }
  if (!reply.ok()) return absl::UnavailableError(reply.body + SuggestPeer(cluster));
  return std::move(reply.body);
}

}  // namespace

Result RunNames(const Options& options) {
  ASSIGN_OR_RETURN(const auto list, FetchNames(options.words.empty() ? "" : options.words[0]));
  TextTable table({"NAME", "USER", "HOST", "SHARED", "PUBLISHED", "PORT"});
  Json names = Json::array();
  for (requests::Unpacker from(list); from.has_more();) {
    const std::optional<requests::NameEntry> entry = requests::UnpackNameEntry(from.Text());
    if (!entry) return absl::DataLossError("the list of names cannot be read");
    const std::string host = from.Text();
    const Time published_at = TimeOf(entry->granted_at_ms);
    table.Add(entry->name, entry->user, host, entry->is_shared ? "yes" : "no",
              LocalTime(published_at), entry->port);
    names.push_back(
        With(JSON_OF(*entry, name, user, port),
             {{"host", host}, {"shared", entry->is_shared}, {"published_at", published_at}}));
  }
  options.json ? PrintJson({{"names", names}}) : table.Print();
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
