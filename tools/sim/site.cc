#include "tools/sim/site.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <stdexcept>

#include "absl/strings/str_join.h"
#include "core/commit/decide.h"
#include "core/fabric/path_rules.h"
#include "core/fabric/paths.h"
#include "fmt/core.h"
#include "proto/api.pb.h"

namespace mapperd::test {
namespace {

constexpr char kOpenSmTap[] = "opensm.tap";
constexpr char kDaemonTap[] = "daemon.tap";

Guid LastHost(const Fabric& fabric) {
  const std::vector<const EndPort*> hosts = HostsInLeafOrder(fabric);
  for (auto host = hosts.rbegin(); host != hosts.rend(); ++host) {
    if ((*host)->id.port == PortNum{1}) return (*host)->id.node;
  }
  throw std::invalid_argument("the fabric has no host with its port 1 on a switch");
}

}  // namespace

bool IsSettled(const Map& map, const Fabric& expected) {
  const auto is_held = [&](const Hold& hold) {
    return hold.held && map.fabric.Find(hold.link)->LinkIsUp();
  };
  const auto is_on_its_way = [](const Port& port) {
    return port.LinkIsUp() && port.state != PortState::kActive;
  };
  // If a hold-down ends in the epoch of another change, the routes go home only in the next.
  const auto is_home = [&] {
    return map.mode != Mode::kRoute || map.policy.frozen || !ReturnToHomeRoutes(map);
  };
  // The path rules arrive at the end of the sweep, possibly after the links were seen to be Active.
  const auto has_rules = [&] {
    if (!map.paths.rules) return map.mode != Mode::kRoute;
    return std::ranges::all_of(map.fabric.end_ports(), [&](const EndPort& end) {
      return !end.present || end.role != EndPort::Role::kHost ||
             std::ranges::any_of(map.paths.rules->members, [&](const auto& members) {
               return std::ranges::binary_search(members.second, end.guid);
             });
    });
  };
  return Count(map.fabric) == Count(expected) && std::ranges::none_of(map.holds, is_held) &&
         std::ranges::none_of(
             map.fabric.nodes(),
             [&](const Node& node) { return std::ranges::any_of(node.ports, is_on_its_way); }) &&
         std::ranges::none_of(
             map.fabric.end_ports(),
             [](const EndPort& end) { return end.present && !IsUnicast(end.lid); }) &&
         has_rules() && is_home();
}

absl::StatusOr<ApiClient> ReaderAt(const std::filesystem::path& run_dir) {
  return ApiClient::Connect(run_dir, ApiClient::Role::kReader,
                            std::chrono::system_clock::now() + kDeadline);
}

std::optional<SiteStatus> StatusAt(const std::filesystem::path& run_dir) {
  const absl::StatusOr<ApiClient> client = ReaderAt(run_dir);
  if (!client.ok()) return std::nullopt;
  const absl::StatusOr<v1::GetStatusResponse> status = client->GetStatus();
  if (!status.ok()) return std::nullopt;
  return SiteStatus{.epoch = Epoch{status->epoch()},
                    .installed = status->installed(),
                    .problems = absl::StrJoin(status->problems(), "\n"),
                    .notes = absl::StrJoin(status->notes(), "\n"),
                    .probes_sent = status->probes_sent(),
                    .blocks_mended = status->blocks_mended(),
                    .committed = Epoch{status->committed()},
                    .is_coordinator = status->role() == v1::ROLE_COORDINATOR,
                    .coordinator = status->coordinator(),
                    .provisional = status->provisional(),
                    .nodes = status->nodes(),
                    .children = status->children()};
}

Command MapctlAt(const std::filesystem::path& run_dir, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), Product("bin/mapctl"));
  return {.argv = std::move(arguments), .environment = {{"MAPPERD_RUN_DIR", run_dir}}};
}

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

Site::Site(Fabric fabric, std::optional<Guid> head)
    : fabric_(std::move(fabric)),
      head_(head ? *head : LastHost(fabric_)),
      simulator_(Must(Simulator::Start(fabric_))),
      opensm_tap_(MakeTap(kOpenSmTap)),
      daemon_tap_(MakeTap(kDaemonTap)) {}

Site::~Site() = default;

Site::SharedTap Site::MakeTap(const char* name) const {
  const std::filesystem::path path = simulator_->directory() / name;
  Must(ReplaceFile(path, std::string(sizeof(Tap), '\0')));
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  void* memory = mmap(nullptr, sizeof(Tap), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) Must(FileError("map", path));
  return {new (memory) Tap, [](Tap* tap) { munmap(tap, sizeof(Tap)); }};
}

std::map<std::string, std::string> Site::TapEnvironment(const char* name) const {
  return {{"MAPPERD_TAP", simulator_->directory() / name}, {"MAPPERD_RUN_DIR", run_dir()}};
}

OpenSmOptions Site::OpenSmOptionsFor(const std::string& config) const {
  return {
      .config = config, .library_path = Product("lib"), .environment = TapEnvironment(kOpenSmTap)};
}

OpenSm& Site::StartOpenSm(const std::string& config, bool dumps) {
  OpenSmOptions options = OpenSmOptionsFor(config);
  options.dumps = dumps;
  if (opensm_) {
    Must(opensm_->Restart(std::move(options)));
  } else {
    opensm_ = Must(OpenSm::Start(*simulator_, head_, std::move(options)));
  }
  return *opensm_;
}

Command Site::DaemonCommand(const std::string& settings) {
  const std::filesystem::path config = simulator_->directory() / "mapperd.toml";
  Must(ReplaceFile(config, fmt::format("state_dir = '{}'\n{}", state_dir().string(), settings)));
  Command command =
      Must(simulator_->At(head_, {Product("bin/mapperd"), "--config", config}, Program::kDaemon));
  for (const auto& [name, value] : TapEnvironment(kDaemonTap)) command.environment[name] = value;
  return command;
}

void Site::StartDaemon(const std::string& settings) {
  daemon_.reset();
  StartDaemon(DaemonCommand(settings));
}

void Site::StartDaemon(Command command) {
  daemon_.reset();
  command.log = simulator_->directory() / "mapperd.log";
  daemon_ = Must(Process::Start(command));
}

std::string Site::DaemonLog() const { return ReadLog(simulator_->directory() / "mapperd.log"); }

Map Site::BringUp() {
  StartDaemon();
  StartOpenSm();
  return Settle(fabric_);
}

std::optional<SiteStatus> Site::Status() const { return StatusAt(run_dir()); }

Map Site::ActiveMap() const { return Must(Must(ReaderAt(run_dir())).GetMap()); }

std::vector<EpochRecord> Site::History() const {
  return Must(Must(ReaderAt(run_dir())).GetHistory(0));
}

Finished Site::Mapctl(std::vector<std::string> arguments) const {
  return Must(Run(MapctlAt(run_dir(), std::move(arguments))));
}

void Site::WaitFor(std::string_view what, const std::function<bool()>& condition) const {
  if (WaitUntil(condition)) return;
  throw std::runtime_error(fmt::format("waited in vain for {}\n{}\nmapperd:\n{}\nOpenSM:\n{}", what,
                                       Mapctl({"status"}).output, EndOf(DaemonLog()),
                                       opensm_ ? EndOf(opensm_->Log()) : ""));
}

SiteStatus Site::WaitForStatus(std::string_view what,
                               const std::function<bool(const SiteStatus&)>& condition) const {
  std::optional<SiteStatus> status;
  WaitFor(what, [&] { return (status = Status()) && condition(*status); });
  return *status;
}

Map Site::WaitForMap(std::string_view what,
                     const std::function<bool(const Map&)>& condition) const {
  Map map;
  bool holds = false;
  WaitForStatus(what, [&](const SiteStatus& status) {
    if (status.installed && status.epoch != map.epoch) {
      map = ActiveMap();
      holds = condition(map);
    }
    return holds && status.installed && status.epoch == map.epoch;
  });
  return map;
}

Map Site::Settle(const Fabric& expected) const {
  return WaitForMap("the fabric to settle",
                    [&](const Map& map) { return IsSettled(map, expected); });
}

std::size_t Site::EntriesDifferingFrom(const Map& map) {
  const Routes read = RoutesFromTables(map.fabric, Must(simulator_->ReadTables(head_)));
  const std::vector<Lid> lids = LidsOf(map.fabric, read.destinations);
  const Lid top = lids.empty() ? Lid{} : std::ranges::max(lids);
  return std::ranges::count_if(Difference(map.routing.routes, read), [&](const Write& write) {
    if (lids[write.column] == top && Raw(top) % kLidsPerBlock == 0) return false;
    return !map.fabric.SwitchAt(write.row).absent_since &&
           map.fabric.FindEndPort(read.destinations[write.column].port)->present;
  });
}

void Site::Meddle(const std::string& verb, Guid node, const std::vector<std::string>& arguments) {
  const Fabric now = Must(simulator_->ReadFabric(head_));
  const auto routes = DirectedRoutes(now, now.Find(head_)->port(PortNum{1}).guid);
  std::vector<std::string> argv = {Built("test-bin/mapperd-meddle"), verb, "0"};
  for (const PortNum port : routes.at(node)) argv.back() += fmt::format(",{}", Raw(port));
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  Must(OutputOf(Must(simulator_->At(head_, std::move(argv), Program::kInstrument))));
}

}  // namespace mapperd::test
