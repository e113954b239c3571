#include <csignal>
#include <cstdio>

#include "CLI/CLI.hpp"
#include "common/base/files.h"
#include "common/base/log.h"
#include "core/util/status_macros.h"
#include "mapperd/daemon.h"
#include "mapperd/election/move_to_etcd.h"

namespace mapperd {
namespace {

absl::StatusOr<Settings> ReadSettings(const std::string& path) {
  if (path.empty()) return Settings();
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxSettingsBytes));
  return ParseSettings(path, text);
}

absl::Status Move(const Settings& settings) {
  if (settings.etcd.empty()) {
    return absl::InvalidArgumentError("--move-to-etcd needs settings that name etcd's members");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Keyring> keyring, Keyring::Open(settings.credential));
  ASSIGN_OR_RETURN(const std::string done,
                   MoveToEtcd(settings.state_dir, EtcdClusterOptionsOf(settings), *keyring));
  std::puts(done.c_str());
  return absl::OkStatus();
}

int ExitStatus(const absl::Status& status) {
  if (!status.ok()) Log(Severity::kError, std::string(status.message()));
  return status.ok() ? 0 : 1;
}

int Main(int argc, char** argv) {
  CLI::App app("Maps an InfiniBand fabric, routes it if asked to, and serves the map.", "mapperd");
  std::string config;
  app.add_option("-c,--config", config, "The settings, in TOML; every key has a default")
      ->type_name("FILE");
  bool move = false;
  app.add_flag("--move-to-etcd", move,
               "Copy the history in state_dir into etcd, and exit; stop the daemon first");
  app.set_version_flag("--version", "mapperd " MAPPERD_VERSION);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::StatusOr<Settings> settings = ReadSettings(config);
  StartLog(settings.ok() ? settings->log_level : "info");
  if (!settings.ok()) return ExitStatus(settings.status());
  if (move) return ExitStatus(Move(*settings));

  // Blocked before any thread starts, so that only sigwait sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);
  const auto wait_for_stop = [&] {
    int signal = 0;
    sigwait(&stop_signals, &signal);
  };
  return ExitStatus(RunDaemon(*settings, wait_for_stop));
}

}  // namespace
}  // namespace mapperd

int main(int argc, char** argv) { return mapperd::Main(argc, argv); }
