#include <csignal>

#include "CLI/CLI.hpp"
#include "mapperd/daemon.h"
#include "mapperd/host/files.h"
#include "mapperd/host/log.h"

namespace mapperd {
namespace {

absl::StatusOr<Settings> ReadSettings(const std::string& path) {
  if (path.empty()) return Settings();
  const absl::StatusOr<std::string> text = ReadFile(path, kMaxSettingsBytes);
  if (!text.ok()) return text.status();
  return ParseSettings(path, *text);
}

int Main(int argc, char** argv) {
  CLI::App app("Maps an InfiniBand fabric, routes it if asked to, and serves the map.", "mapperd");
  std::string config;
  app.add_option("-c,--config", config, "The settings, in TOML; every key has a default")
      ->type_name("FILE");
  app.set_version_flag("--version", "mapperd " MAPPERD_VERSION);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::StatusOr<Settings> settings = ReadSettings(config);
  StartLog(settings.ok() ? settings->log_level : "info");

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
  const absl::Status status =
      settings.ok() ? RunDaemon(*settings, wait_for_stop) : settings.status();
  if (!status.ok()) Log(Severity::kError, std::string(status.message()));
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace mapperd

int main(int argc, char** argv) { return mapperd::Main(argc, argv); }
