#include "mapperd/install/plugin_sessions.h"

#include <algorithm>

#include "common/codec/report_codec.h"
#include "core/util/printable.h"
#include "fmt/core.h"
#include "mapperd/opensm/protocol/multicast_codec.h"
#include "mapperd/opensm/protocol/plugin_connection.h"
#include "proto/opensm.pb.h"

namespace mapperd {
namespace {

using install::PluginState;
using opensm::ToDaemon;
using opensm::ToPlugin;

template <typename Numbers>
std::vector<Guid> GuidsOf(const Numbers& numbers) {
  std::vector<Guid> guids;
  guids.reserve(numbers.size());
  for (const std::uint64_t number : numbers) guids.push_back(Guid{number});
  return guids;
}

absl::Status FaultOf(const ToDaemon::State& state) {
  if (state.protocol() != opensm::kProtocol) {
    return absl::FailedPreconditionError(
        fmt::format("OpenSM's plug-in speaks protocol {} and this daemon {}. Install both from one "
                    "release, and restart OpenSM",
                    state.protocol(), opensm::kProtocol));
  }
  return state.fault().empty() ? absl::OkStatus()
                               : absl::FailedPreconditionError(Printable(state.fault()));
}

SmEvents SmEventsOf(const ToDaemon& message) {
  SmEvents events;
  if (message.has_trap()) events.trapping_switches.insert(Guid{message.trap()});
  if (message.has_sweep_start()) {
    events.sweeping = true;
    if (message.sweep_start().waiting()) events.waiting_sweep = message.sweep_start().number();
  }
  if (message.has_sweep_end()) {
    events.sweeping = false;
    for (const auto node : message.sweep_end().changed_switches()) {
      events.suspect.insert(Guid{node});
    }
    events.addresses = opensm::Unpack(message.sweep_end().present());
  }
  if (message.has_rules()) events.rules = FromProto(message.rules()).rules;
  if (message.has_unhealthy()) {
    const std::vector<PortId> ports = opensm::Unpack(message.unhealthy());
    events.unhealthy_ports.emplace(ports.begin(), ports.end());
  }
  if (message.has_held()) {
    for (const PortId port : opensm::Unpack(message.held())) events.suspect.insert(port.node);
  }
  return events;
}

void EncodePath(const Node& node, const DirectedRoute& route, ToPlugin::SwitchPath& path) {
  path.set_node(Raw(node.guid));
  path.set_directed_route(route.data(), route.size());
  for (std::size_t number = 1; number < node.ports.size(); ++number) {
    const Port& port = node.ports[number];
    if (!port.LinkIsUp()) path.mutable_unlinked_ports()->push_back(static_cast<char>(number));
    if (port.peer && port.state == PortState::kActive) path.set_is_live(true);
  }
}

std::vector<PortId> InactivePortsBetweenSwitches(const Fabric& fabric) {
  std::vector<PortId> inactive;
  for (const Guid node : fabric.switches()) {
    const std::vector<Port>& ports = fabric.Find(node)->ports;
    for (std::size_t number = 1; number < ports.size(); ++number) {
      const Port& port = ports[number];
      if (!port.LinkIsUp() || LinkStateAt(fabric, port) == PortState::kActive) continue;
      if (fabric.RowOf(port.peer->node)) inactive.push_back({node, static_cast<PortNum>(number)});
    }
  }
  return inactive;
}

// Returns nothing if the patch is malformed, or changes the rows or columns.
std::optional<Routes> PatchEntries(const Routes& routes, const opensm::RoutesPatch& patch) {
  std::optional<Routes> patched = opensm::ApplyPatch(routes, patch);
  const bool fits = patched && patched->switches == routes.switches &&
                    patched->destinations == routes.destinations;
  return fits ? patched : std::nullopt;
}

}  // namespace

std::optional<Routes> DecodeSnapshot(const ToDaemon& message) {
  if (!message.has_snapshot()) return std::nullopt;
  std::optional<Routes> routes = opensm::ApplyPatch({}, message.snapshot().routes());
  if (!routes) return std::nullopt;
  std::vector<Guid> unread = GuidsOf(message.snapshot().unread_switches());
  std::ranges::sort(unread);
  std::ranges::set_intersection(unread, routes->switches, std::back_inserter(routes->unread));
  return routes;
}

ToPlugin EncodeWave(const install::WriteWave& wave) {
  ToPlugin message;
  ToPlugin::Wave& encoded = *message.mutable_wave();
  opensm::MakePatch(wave.from->routes, wave.to, *encoded.mutable_patch());
  encoded.set_position(wave.is_last ? ToPlugin::Wave::POSITION_LAST
                                    : ToPlugin::Wave::POSITION_INNER);
  if (wave.multicast) opensm::Pack(*wave.multicast, *encoded.mutable_multicast());
  const Fabric& fabric = wave.map->fabric;
  if (const std::vector<PortId> ports = InactivePortsBetweenSwitches(fabric); !ports.empty()) {
    opensm::Pack(ports, *encoded.mutable_inactive_ports());
    encoded.set_assumes_inactive(MovesRoutesOverInactiveLinks(
        fabric, Align(wave.from->routes, fabric), Align(wave.to, fabric)));
  }
  for (const Guid node : fabric.switches()) {
    const auto route = wave.paths.find(node);
    if (route == wave.paths.end()) continue;
    ToPlugin::SwitchPath& path = *encoded.add_paths();
    EncodePath(*fabric.Find(node), route->second, path);
    if (const auto blocks = wave.suspect_blocks.find(node); blocks != wave.suspect_blocks.end()) {
      path.mutable_suspect_blocks()->Add(blocks->second.begin(), blocks->second.end());
    }
  }
  return message;
}

// The plug-ins' messages.

void PluginSessions::OnMessage(PluginId from, const ToDaemon& message,
                               std::optional<Routes> snapshot) {
  if (!sessions_.contains(from)) {
    if (!message.has_state()) return;  // A plug-in sends its state first.
    sessions_.try_emplace(from);
    plugins_.push_back({.id = from});
    ToPlugin hello;
    hello.mutable_hello()->set_protocol(opensm::kProtocol);
    hello.mutable_hello()->set_sweep_hold_ms(sweeps_.hold.count());
    hello.mutable_hello()->set_local_sweeps(sweeps_.are_local);
    Send(from, hello);
  }
  Session& session = sessions_.at(from);
  PluginState& plugin = *Find(from);
  if (session.is_closing) return;
  if (message.has_written()) return OnWritten(plugin, message);
  if (message.has_state()) OnState(plugin, message);
  if (snapshot) OnSnapshot(plugin, message, *std::move(snapshot));
  if (message.has_held()) {
    plugin.held = opensm::Unpack(message.held());
    ReportPlugins();
  }

  session.missed.Merge(SmEventsOf(message));
  if (&plugin != master() && session.missed.waiting_sweep) {
    Execute(install::ReleaseSweep{from, *std::exchange(session.missed.waiting_sweep, {})});
  }
  ForwardSmEvents();
  if (message.has_sweep_end() && IsOurs(plugin, map_.get())) {
    outputs_.to_machine(install::SweepEnded{message.sweep_end().blocks()});
  }
}

void PluginSessions::OnClosed(PluginId plugin) {
  if (sessions_.erase(plugin) == 0) return;
  std::erase_if(plugins_, [&](const PluginState& state) { return state.id == plugin; });
  ReportPlugins();
  ForwardSmEvents();
}

void PluginSessions::OnState(PluginState& plugin, const ToDaemon& message) {
  const ToDaemon::State& state = message.state();
  plugin.is_master = state.master();
  plugin.port = Guid{state.port()};
  plugin.fault = FaultOf(state);
  plugin.overrides = {state.overrides().begin(), state.overrides().end()};
  if (!state.master()) plugin.snapshot.reset();
  ReportPlugins();
}

void PluginSessions::OnSnapshot(PluginState& plugin, const ToDaemon& message, Routes routes) {
  const ToDaemon::OpenSmFacts& facts = message.snapshot().opensm();
  const std::optional<Routes> landed = PatchEntries(routes, message.snapshot().unconfirmed());
  std::vector<Write> unconfirmed = Difference(routes, landed.value_or(routes));
  plugin.snapshot = std::make_shared<const LftSnapshot>(
      LftSnapshot{.id = ++last_snapshot_id_,
                  .routes = std::move(routes),
                  .opensm = {facts.version(), facts.old_engine(), facts.may_need_lanes(),
                             facts.has_taken_routes()},
                  .unconfirmed = std::move(unconfirmed)});
  sessions_.at(plugin.id).generation = message.snapshot().generation();
  ReportPlugins();
}

void PluginSessions::OnWritten(PluginState& plugin, const ToDaemon& message) {
  const std::optional<SentWave> wave = std::exchange(sessions_.at(plugin.id).wave, std::nullopt);
  if (!wave) return;
  // A snapshot that has crossed the wave says what the plug-in holds now.
  if (!plugin.snapshot || plugin.snapshot->id != wave->snapshot) {
    return outputs_.to_machine(install::WaveLost{wave->id});
  }
  const ToDaemon::Written& written = message.written();
  if (written.outdated()) {
    return outputs_.to_machine(install::WaveOutdated{wave->id, GuidsOf(written.failed_switches())});
  }
  std::optional<Routes> held =
      written.stale() ? std::nullopt : PatchEntries(wave->routes, written.undone());
  if (!held) {
    Execute(install::HangUp{plugin.id});
    return outputs_.to_machine(install::WaveLost{wave->id});
  }
  OpenSmFacts facts = plugin.snapshot->opensm;
  // After a map's last wave, the routes that need lanes are gone, or the map keeps them.
  if (wave->is_last && written.failed_switches().empty()) facts.may_need_lanes = false;
  plugin.snapshot = std::make_shared<const LftSnapshot>(
      LftSnapshot{wave->snapshot, *std::move(held), std::move(facts)});
  outputs_.to_machine(install::WaveWritten{.wave = wave->id,
                                           .held = plugin.snapshot,
                                           .blocks = written.blocks(),
                                           .failed = GuidsOf(written.failed_switches()),
                                           .in_sync = written.in_sync(),
                                           .drifted = GuidsOf(written.drifted_switches()),
                                           .drifted_blocks = written.drifted_blocks()});
}

void PluginSessions::ForwardSmEvents() {
  const PluginState* plugin = master();
  if (plugin == nullptr) {
    // A master that dies or hands over during a sweep never reports the sweep's end.
    if (std::exchange(is_sweeping_, false)) outputs_.to_coordinator({.sweeping = false});
    return;
  }
  SmEvents& missed = sessions_.at(plugin->id).missed;
  is_sweeping_ = missed.sweeping.value_or(is_sweeping_);
  if (missed.IsUrgent() || missed.sweeping || missed.rules || missed.unhealthy_ports) {
    outputs_.to_coordinator(std::exchange(missed, {}));
  }
}

// The machine's effects.

void PluginSessions::SendWave(const install::WriteWave& wave, ToPlugin encoded) {
  const PluginState* plugin = Find(wave.plugin);
  // The machine has yet to receive the event that tells it of this change.
  if (plugin == nullptr || !plugin->snapshot || plugin->snapshot->id != wave.from->id) {
    return outputs_.to_machine(install::WaveLost{wave.id});
  }
  Session& session = sessions_.at(wave.plugin);
  session.wave = SentWave{wave.id, wave.from->id, wave.to, wave.is_last};
  encoded.mutable_wave()->set_generation(session.generation);
  Send(wave.plugin, encoded);
}

void PluginSessions::Run(const install::PluginCommand& command) {
  std::visit([this](const auto& alternative) { this->Execute(alternative); }, command);
}

void PluginSessions::Execute(const install::FollowMap& command) {
  map_ = command.map;
  ForwardSmEvents();
}

void PluginSessions::Execute(install::ShareAddresses) {
  if (!map_ || plugins_.empty()) return;
  std::vector<opensm::Address> addresses;
  for (const EndPort& end : map_->fabric.end_ports()) {
    if (IsUnicast(end.lid)) addresses.push_back({end.guid, end.lid, end.lmc});
  }
  for (const PluginState& plugin : plugins_) {
    Session& session = sessions_.at(plugin.id);
    if (!IsOurs(plugin, map_.get()) || session.addresses == addresses) continue;
    session.addresses = addresses;
    ToPlugin message;
    opensm::Pack(addresses, *message.mutable_in_use());
    Send(plugin.id, message);
  }
}

void PluginSessions::Execute(install::ReleaseSweep command) {
  ToPlugin message;
  message.set_proceed(command.sweep);
  Send(command.plugin, message);
}

void PluginSessions::Execute(install::StartSweep command) {
  ToPlugin message;
  message.set_sweep(true);
  Send(command.plugin, message);
}

void PluginSessions::Execute(const install::SweepSwitches& command) {
  ToPlugin message;
  for (const Guid node : command.switches) message.mutable_changed()->add_switches(Raw(node));
  Send(command.plugin, message);
}

void PluginSessions::Execute(install::RefuseHandover command) {
  ToPlugin message;
  message.set_refusal(true);
  Send(command.plugin, message);
}

void PluginSessions::Execute(install::HangUp command) {
  PluginState* plugin = Find(command.plugin);
  if (plugin == nullptr) return;
  plugin->snapshot.reset();
  sessions_.at(command.plugin).is_closing = true;
  outputs_.hang_up(command.plugin);
  ReportPlugins();
}

void PluginSessions::Send(PluginId plugin, const ToPlugin& message) {
  if (sessions_.contains(plugin)) outputs_.send(plugin, message);
}

PluginState* PluginSessions::Find(PluginId plugin) {
  const auto found = std::ranges::find(plugins_, plugin, &PluginState::id);
  return found == plugins_.end() ? nullptr : &*found;
}

}  // namespace mapperd
