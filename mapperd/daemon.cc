#include "mapperd/daemon.h"

#include "absl/cleanup/cleanup.h"
#include "fmt/core.h"
#include "mapperd/coordinator/coordinator.h"
#include "mapperd/host/folders.h"
#include "mapperd/host/log.h"
#include "mapperd/service/activator.h"

namespace mapperd {
namespace {

absl::StatusOr<NameMap> ReadNames(const std::filesystem::path& path) {
  if (path.empty()) return NameMap();
  const absl::StatusOr<std::string> text = ReadFile(path, kMaxNameMapBytes);
  if (!text.ok())
    return absl::NotFoundError("node_name_map: " + std::string(text.status().message()));
  return ParseNameMap(path.string(), *text);
}

absl::StatusOr<std::vector<Descriptor>> LockFolders(const Settings& settings) {
  std::vector<Descriptor> locks;
  for (const std::filesystem::path& folder : {settings.state_dir, settings.run_dir}) {
    std::error_code missing;
    if (!locks.empty() && std::filesystem::equivalent(folder, settings.state_dir, missing)) break;
    absl::StatusOr<Descriptor> lock = LockFolder(folder);
    if (!lock.ok()) return lock.status();
    locks.push_back(*std::move(lock));
  }
  return locks;
}

}  // namespace

absl::Status RunDaemon(const Settings& settings, const std::function<void()>& wait_for_stop) {
  absl::StatusOr<NameMap> names = ReadNames(settings.node_name_map);
  if (!names.ok()) return names.status();
  const auto locks = LockFolders(settings);
  if (!locks.ok()) return locks.status();
  const auto store = OpenSqliteStore(
      settings.state_dir, {.history = static_cast<std::size_t>(settings.history_epochs)});
  if (!store.ok()) return store.status();
  absl::StatusOr<std::optional<Map>> stored = (*store)->Latest();
  if (!stored.ok()) return stored.status();

  MapFileWriter map_file(settings.run_dir);
  const bool has_map = stored->has_value();
  const auto latest =
      std::make_shared<const Map>(has_map ? **std::move(stored) : Map{.epoch = map_file.epoch()});
  Board board({.cluster = settings.cluster,
               .mode = settings.mode,
               .committed = has_map ? latest->epoch : Epoch{}});
  const auto coordinator =
      Coordinator::Create({settings, *std::move(names), **store, board, latest});
  const auto server = Server::Start(settings.run_dir, settings.admin_group, *coordinator);
  if (!server.ok()) return server.status();
  board.Listen([&](const Condition& condition) { (*server)->SetCondition(condition); });
  const absl::Cleanup stop_listening = [&] { board.Listen(nullptr); };

  Activator activator(std::move(map_file), **server, **store, board);
  if (has_map) activator.Activate({.map = latest});
  Installer::Listeners listeners{
      .on_news = [&](News news) { coordinator->Tell(std::move(news)); },
      .on_attempt = [&](Release release) { activator.Activate(std::move(release)); },
      .on_superseded = [&](Release release) { activator.Record(std::move(release)); }};
  const absl::StatusOr<std::unique_ptr<Installer>> installer =
      settings.mode == Mode::kRoute
          ? Installer::Start(settings.run_dir, settings.sweep_hold, board, std::move(listeners))
          : Installer::StandBy(settings.run_dir, board, std::move(listeners));
  const absl::Cleanup stop_coordinator = [&] { coordinator->Stop(); };
  if (!installer.ok()) return installer.status();

  Log(Severity::kInfo,
      fmt::format("{} serves cluster {} in {} mode at {}", settings.host_name, settings.cluster,
                  settings.mode == Mode::kRoute ? "route" : "observe", settings.run_dir.string()));
  coordinator->Start(**installer);
  wait_for_stop();
  return absl::OkStatus();
}

}  // namespace mapperd
