#include "mapperd/install/plugins.h"

#include <algorithm>

#include "proto/opensm.pb.h"

namespace mapperd {

Plugins::Plugins(Descriptor socket, std::filesystem::path path, SweepSettings sweeps,
                 std::function<void(install::Event)> to_machine,
                 std::function<void(SmEvents)> to_coordinator)
    : sessions_(
          sweeps,
          {.send = [this](install::PluginId plugin,
                          const opensm::ToPlugin& message) { ConnectionOf(plugin).Send(message); },
           .hang_up = [this](install::PluginId plugin) { ConnectionOf(plugin).HangUp(); },
           .to_machine = std::move(to_machine),
           .to_coordinator = std::move(to_coordinator)}),
      listener_(std::move(socket), std::move(path), std::bind_front(&Plugins::OnMessage, this)) {}

opensm::PluginConnection& Plugins::ConnectionOf(install::PluginId plugin) {
  mutex_.AssumeHeld();
  return *connections_.at(plugin);
}

void Plugins::OnMessage(const Connection& from, const opensm::ToDaemon* message) {
  std::optional<Routes> snapshot = message != nullptr ? DecodeSnapshot(*message) : std::nullopt;
  const MutexLock lock(mutex_);
  auto known =
      std::ranges::find_if(connections_, [&](const auto& entry) { return entry.second == from; });
  if (known == connections_.end()) {
    known = connections_.emplace(install::PluginId{++last_id_}, from).first;
  }
  if (message != nullptr) return sessions_.OnMessage(known->first, *message, std::move(snapshot));
  sessions_.OnClosed(known->first);
  connections_.erase(known);
}

void Plugins::SendWave(const install::WriteWave& wave) {
  opensm::ToPlugin encoded = EncodeWave(wave);
  const MutexLock lock(mutex_);
  sessions_.SendWave(wave, std::move(encoded));
}

void Plugins::Run(const install::PluginCommand& command) {
  const MutexLock lock(mutex_);
  sessions_.Run(command);
}

}  // namespace mapperd
