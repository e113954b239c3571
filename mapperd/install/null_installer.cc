// The installer of observe mode, which writes nothing. It accepts a plug-in's connection only to
// report the problem that OpenSM expects routes from mapperd.

#include <set>

#include "common/base/run_dir.h"
#include "core/util/status_macros.h"
#include "mapperd/install/installer.h"
#include "mapperd/install/plugin_listener.h"
#include "proto/opensm.pb.h"

namespace mapperd {
namespace {

class NullInstaller final : public Installer {
 public:
  NullInstaller(Descriptor socket, const std::filesystem::path& path, StatusRegistry& registry,
                Listeners listeners)
      : registry_(registry),
        listeners_(std::move(listeners)),
        listener_(std::move(socket), path, std::bind_front(&NullInstaller::OnMessage, this)) {}

  void Install(InstallRequest request, std::uint64_t) override {
    request.installed = request.map->routing.routes.unread.empty();
    listeners_.on_attempt(std::move(request));
  }
  void StopInstalling(std::shared_ptr<const Map>) override {}
  void ReleaseSweep(std::uint64_t) override {}
  void VerifyBlocks(Blocks) override {}
  void RequestSweep() override {}

 private:
  void OnMessage(const PluginListener::Connection& from, const opensm::ToDaemon* message) {
    if (message && !message->has_state()) return;
    const MutexLock lock(mutex_);
    routing_.erase(from);
    if (message && message->state().master() && message->state().fault().empty()) {
      routing_.insert(from);
    }
    const absl::Status problem = absl::FailedPreconditionError(
        "OpenSM leaves the routes to mapperd, which only observes, so no fault is repaired: set "
        "mode = \"route\", or take mapperd out of OpenSM's settings and restart OpenSM");
    registry_.SetProblem(StatusRegistry::Topic::kInstall, ProblemKind::kPluginInObserveMode,
                         routing_.empty() ? absl::OkStatus() : problem);
  }

  StatusRegistry& registry_;
  const Listeners listeners_;
  Mutex mutex_;
  // The master SMs that use our routing engine.
  std::set<PluginListener::Connection> routing_ ABSL_GUARDED_BY(mutex_);
  PluginListener listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Installer>> Installer::StartNull(
    const std::filesystem::path& run_dir, StatusRegistry& registry, Listeners listeners) {
  const std::filesystem::path path = run_dir / kPluginSocket;
  ASSIGN_OR_RETURN(Descriptor socket, opensm::Listen(path));
  return std::make_unique<NullInstaller>(std::move(socket), path, registry, std::move(listeners));
}

}  // namespace mapperd
