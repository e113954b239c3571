#include "mapperd/opensm/plugin_shell.h"

#include <mutex>

#include "common/base/run_dir.h"
#include "fmt/core.h"
#include "proto/opensm.pb.h"

namespace mapperd::opensm {
namespace {

// How often to try to reach the daemon, and to poll the logic while nothing waits.
constexpr std::chrono::milliseconds kIdlePollInterval{100};
constexpr std::chrono::microseconds kHeldPollInterval{500};  // While a sweep waits for the daemon.
constexpr std::chrono::microseconds kBusyPollInterval{100};  // While the switches owe answers.

}  // namespace

PluginShell::PluginShell(OpenSmSubnet& subnet, LocalSweeper& local_sweeper, Extensions extensions)
    : subnet_(subnet),
      local_sweeper_(local_sweeper),
      plugin_(Plugin::Make(subnet, std::bind_front(&PluginShell::Send, this), extensions)) {}

PluginShell::~PluginShell() {
  connection_thread_.request_stop();
  timer_thread_.request_stop();
  const MutexLock lock(mutex_);
  if (connection_) connection_->HangUp();
}

void PluginShell::OnTrap(Guid port) {
  const MutexLock lock(trap_mutex_);
  plugin_->OnTrap(port);
}

void PluginShell::OnSwitchChanged(Guid node) {
  const MutexLock lock(trap_mutex_);
  plugin_->OnSwitchChanged(node);
  WakeForLocalSweep();
}

bool PluginShell::OnChangePolled(Guid node, Guid port) {
  const bool is_covered = plugin_->OnChangePolled(node, port);
  WakeForLocalSweep();
  return is_covered;
}

bool PluginShell::FillTables() {
  subnet_.OnRoutingStart();  // A reroute has no discovery.
  return plugin_->FillTables();
}

void PluginShell::OnSweepStart() {
  // OpenSM starts the sweep before it reports the trap, but does both under its lock. Taking that
  // lock therefore waits until OnTrap has run.
  const std::lock_guard lock(subnet_);
  // A light sweep may have begun before the local one.
  while (subnet_.blocks_sweeps()) {
    subnet_.unlock();
    std::this_thread::sleep_for(kHeldPollInterval);
    subnet_.lock();
  }
  // OpenSM has set up its port and its routing engines only by the first sweep.
  if (!connection_thread_.joinable()) {
    connection_thread_ = std::jthread([this](const std::stop_token& stop) { StayConnected(stop); });
    timer_thread_ = std::jthread([this](const std::stop_token& stop) { RunTimer(stop); });
  }
  subnet_.OnSweepStart();
  plugin_->OnSweepStart();
  PollWhile(&Plugin::HoldsSweep);
}

void PluginShell::OnDiscovered() {
  const std::lock_guard lock(subnet_);
  plugin_->OnDiscovered();
  PollWhile(&Plugin::HoldsSweep);
  subnet_.OnRoutingStart();
}

void PluginShell::OnTablesWritten(bool sets_up_links) {
  const std::lock_guard lock(subnet_);
  subnet_.OnRoutingEnd();
  plugin_->OnTablesWritten();
  PollWhile(&Plugin::HoldsSweep);
  if (sets_up_links) subnet_.OnLinkSetupStart();
}

void PluginShell::OnSweepEnd() {
  const std::lock_guard lock(subnet_);
  subnet_.OnSweepEnd();
  plugin_->OnSweepEnd();
  WakeForLocalSweep();
}

void PluginShell::OnStateChange() {
  const std::lock_guard lock(subnet_);
  plugin_->OnStateChange();
}

// Needs OpenSM's lock. It has to poll: OpenSM sends no event for a timeout, nor for an answer
// during a master's first sweep, and it signals its own condition variable to the sweep alone.
void PluginShell::PollWhile(bool (Plugin::*condition)() const) {
  while (std::invoke(condition, *plugin_)) {
    const auto interval = plugin_->IsBusy() ? kBusyPollInterval : kHeldPollInterval;
    subnet_.unlock();
    std::this_thread::sleep_for(interval);
    subnet_.lock();
    plugin_->Poll();
  }
}

void PluginShell::RunTimer(const std::stop_token& stop) {
  while (Pause(stop, /*ends_for_local_sweep=*/true)) {
    const std::lock_guard lock(subnet_);
    plugin_->Poll();
    if (plugin_->IsLocalSweepDue()) SweepLocally();
  }
}

void PluginShell::WakeForLocalSweep() {
  if (!plugin_->IsLocalSweepDue()) return;
  const MutexLock lock(mutex_);
  is_local_sweep_due_ = true;
  woken_.notify_all();
}

// Needs OpenSM's lock.
void PluginShell::SweepLocally() {
  subnet_.BlockSweeps();
  subnet_.OnSweepStart();
  plugin_->OnLocalSweepStart();
  PollWhile(&Plugin::HoldsSweep);
  const LocalSweep sweep = plugin_->TakeLocalSweep();
  subnet_.unlock();
  local_sweeper_.Run(sweep);
  subnet_.lock();
  subnet_.UnblockSweeps();
  WakeForLocalSweep();
}

bool PluginShell::Pause(const std::stop_token& stop, bool ends_for_local_sweep) {
  const MutexLock lock(mutex_);
  woken_.wait_for(mutex_, stop, kIdlePollInterval, [&] {
    mutex_.AssumeHeld();
    return ends_for_local_sweep && std::exchange(is_local_sweep_due_, false);
  });
  return !stop.stop_requested();
}

void PluginShell::StayConnected(const std::stop_token& stop) {
  const std::filesystem::path path = RunDir() / kPluginSocket;
  bool has_warned = false;
  do {
    if (Descriptor socket = Connect(path)) has_warned &= !Serve(std::move(socket), stop);
    if (stop.stop_requested() || std::exchange(has_warned, true)) continue;
    subnet_.Warn(fmt::format(
        "no daemon in route mode answers on {}: the tables stay as they are, and repairs have "
        "stopped until one does",
        path.string()));
  } while (Pause(stop, /*ends_for_local_sweep=*/false));
}

// Handles one connection until it ends. Returns whether the daemon spoke our protocol version.
bool PluginShell::Serve(Descriptor socket, const std::stop_token& stop) {
  PluginConnection connection(std::move(socket));
  SetConnection(&connection);
  {
    const std::lock_guard lock(subnet_);
    plugin_->OnConnected();
  }
  bool has_hello = false;
  for (ToPlugin message; !stop.stop_requested() && connection.Receive(message);) {
    has_hello |= message.has_hello() && message.hello().protocol() == kProtocol;
    const std::lock_guard lock(subnet_);
    plugin_->OnMessage(message);
    PollWhile(&Plugin::HasWave);
    WakeForLocalSweep();
  }
  SetConnection(nullptr);
  const std::lock_guard lock(subnet_);
  plugin_->OnDisconnected();
  return has_hello;
}

void PluginShell::SetConnection(PluginConnection* connection) {
  const MutexLock lock(mutex_);
  connection_ = connection;
}

void PluginShell::Send(const ToDaemon& message) {
  const MutexLock lock(mutex_);
  if (connection_) connection_->Send(message);
}

}  // namespace mapperd::opensm
