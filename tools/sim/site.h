// A whole site in one scratch folder: ibsim, OpenSM and mapperd, all real. For tests, benchmarks
// and the demo. Whatever goes wrong throws, with the end of the daemon's log.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/rpc/api_client.h"
#include "core/fabric/map.h"
#include "tools/sim/logs.h"
#include "tools/sim/opensm.h"
#include "tools/sim/programs/tap.h"

namespace mapperd::test {

void Must(const absl::Status& status);
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

inline constexpr char kWithPlugin[] =
    "event_plugin_name mapperd-opensm\nrouting_engine mapperd,no_fallback\n";

struct SiteStatus {
  Epoch epoch{};
  bool installed = false;
  std::string problems;  // A line each, like the notes.
  std::string notes;
  std::uint64_t probes_sent = 0;
  std::uint64_t blocks_mended = 0;
  Epoch committed{};
  bool is_coordinator = false;
  std::string coordinator;
  bool provisional = false;
  std::size_t nodes = 0;  // In the tree at and below this one.
  std::size_t children = 0;
};

// For the daemon that has `run_dir`.
absl::StatusOr<ApiClient> ReaderAt(const std::filesystem::path& run_dir);
std::optional<SiteStatus> StatusAt(const std::filesystem::path& run_dir);  // None if it is not up.
Command MapctlAt(const std::filesystem::path& run_dir, std::vector<std::string> arguments);

// Whether the map has as many nodes and links as `expected`, every link that is up is Active and
// out of hold-down, every present port has a LID, and no route has yet to go home.
bool IsSettled(const Map& map, const Fabric& expected);

class Site {
 public:
  // Starts only the simulator. OpenSM and the daemon will run on `fabric`'s last host, unless
  // `head` names another adapter.
  explicit Site(Fabric fabric, std::optional<Guid> head = std::nullopt);
  ~Site();

  const Fabric& fabric() const { return fabric_; }  // As it was given.
  Guid head() const { return head_; }
  Simulator& simulator() { return *simulator_; }
  FabricModel& model() { return simulator_->model(); }
  std::filesystem::path run_dir() const { return simulator_->directory() / "run"; }
  std::filesystem::path state_dir() const { return simulator_->directory() / "state"; }

  // Starts OpenSM with this opensm.conf, or kills it and starts it again with the same cache.
  OpenSm& StartOpenSm(const std::string& config = kWithPlugin, bool dumps = false);
  OpenSm& opensm() { return *opensm_; }
  // For a further OpenSM, which finds the plug-in and the daemon and is tapped like the first.
  OpenSmOptions OpenSmOptionsFor(const std::string& config) const;
  Tap& opensm_tap() { return *opensm_tap_; }

  // Starts the daemon with these settings besides its folders. A running daemon is killed first.
  void StartDaemon(const std::string& settings = "mode = 'route'\nhold_down = '300ms'\n");
  void StartDaemon(Command command);  // Takes an edited DaemonCommand.
  Command DaemonCommand(const std::string& settings);
  Process& daemon() { return *daemon_; }
  Tap& daemon_tap() { return *daemon_tap_; }
  std::string DaemonLog() const;

  // Starts both in route mode, and waits until the fabric has settled.
  Map BringUp();

  std::optional<SiteStatus> Status() const;  // None while no daemon answers.
  Map ActiveMap() const;
  std::vector<EpochRecord> History() const;
  // Runs the real mapctl against the daemon.
  Finished Mapctl(std::vector<std::string> arguments) const;

  // The WaitFor methods throw an error that names `what` if the deadline passes.
  void WaitFor(std::string_view what, const std::function<bool()>& condition) const;
  SiteStatus WaitForStatus(std::string_view what,
                           const std::function<bool(const SiteStatus&)>& condition) const;
  // Waits for an installed map that meets `condition`.
  Map WaitForMap(std::string_view what, const std::function<bool(const Map&)>& condition) const;
  Map Settle(const Fabric& expected) const;  // For an installed map that IsSettled.

  // Reads the tables back with dump_fts, and counts the entries for present ports that differ from
  // the map's. A highest LID that is a multiple of 64 is left out, as that tool skips it.
  std::size_t EntriesDifferingFrom(const Map& map);
  // Runs mapperd-meddle on the head, with the directed route to `node` after the verb.
  void Meddle(const std::string& verb, Guid node, const std::vector<std::string>& arguments);

 private:
  using SharedTap = std::unique_ptr<Tap, void (*)(Tap*)>;
  SharedTap MakeTap(const char* name) const;
  std::map<std::string, std::string> TapEnvironment(const char* name) const;

  Fabric fabric_;
  Guid head_;
  std::unique_ptr<Simulator> simulator_;
  SharedTap opensm_tap_;
  SharedTap daemon_tap_;
  std::unique_ptr<OpenSm> opensm_;
  std::optional<Process> daemon_;
};

}  // namespace mapperd::test
