#include "mapperd/install/plugins.h"

#include "common/codec/report_codec.h"
#include "core/util/printable.h"
#include "fmt/core.h"
#include "proto/opensm.pb.h"

namespace mapperd {
namespace {

using namespace std::chrono_literals;
using opensm::ToDaemon;
using opensm::ToPlugin;

constexpr auto kSlowWave = 15s;
constexpr auto kLongestWave = 120s;  // After this, OpenSM is taken to be stuck.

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
    for (const auto node : message.sweep_end().changed_switches())
      events.suspect.insert(Guid{node});
    events.addresses = opensm::Unpack(message.sweep_end().present());
  }
  if (message.has_rules()) events.rules = FromProto(message.rules()).rules;
  return events;
}

void Proceed(opensm::PluginConnection& wire, std::uint64_t sweep) {
  ToPlugin message;
  message.set_proceed(sweep);
  wire.Send(message);
}

}  // namespace

Plugins::Plugins(Descriptor socket, std::filesystem::path path,
                 std::chrono::milliseconds sweep_hold, Listeners listeners)
    : sweep_hold_(sweep_hold),
      listeners_(std::move(listeners)),
      listener_(std::move(socket), std::move(path), std::bind_front(&Plugins::OnMessage, this)) {}

void Plugins::OnMessage(const Connection& from, const ToDaemon* message) {
  std::optional<Routes> snapshot;
  if (message && message->has_snapshot()) {
    snapshot = opensm::ApplyPatch({}, message->snapshot().routes());
  }
  const MutexLock lock(mutex_);
  message_arrived_.notify_all();
  if (!message) {
    plugins_.erase(from);
    ForwardSmEvents();
    return listeners_.on_change(true);
  }
  Plugin& plugin = plugins_[from];
  if (message->has_written()) {
    plugin.answer = std::make_shared<const ToDaemon>(*message);
  } else if (message->has_state()) {
    OnState(plugin, from, *message);
  } else if (snapshot) {
    plugin.about.snapshot = {++last_snapshot_id_, *std::move(snapshot)};
    plugin.generation = message->snapshot().generation();
  } else {
    plugin.missed.Merge(SmEventsOf(*message));
  }
  if (&plugin != FindMaster() && plugin.missed.waiting_sweep) {
    Proceed(*from, *std::exchange(plugin.missed.waiting_sweep, std::nullopt));
  }
  ForwardSmEvents();
  if (message->has_state() || message->has_snapshot()) listeners_.on_change(false);
  if (message->has_sweep_end() && IsOurs(plugin))
    listeners_.on_sweep(message->sweep_end().blocks());
}

void Plugins::OnState(Plugin& plugin, const Connection& from, const ToDaemon& message) const {
  if (!std::exchange(plugin.about.connection, from)) {
    ToPlugin hello;
    hello.mutable_hello()->set_protocol(opensm::kProtocol);
    hello.mutable_hello()->set_sweep_hold_ms(sweep_hold_.count());
    from->Send(hello);
  }
  const ToDaemon::State& state = message.state();
  plugin.is_master = state.master();
  plugin.about.port = Guid{state.port()};
  plugin.about.fault = FaultOf(state);
  plugin.about.overrides = {state.overrides().begin(), state.overrides().end()};
  if (!state.master()) plugin.about.snapshot.reset();
}

bool Plugins::IsOurs(const Plugin& plugin) const {
  const EndPort* end = map_ ? map_->fabric.FindEndPort(plugin.about.port) : nullptr;
  return end != nullptr && end->present;
}

// A failed master may still be connected. The master with the newest LFT snapshot counts.
const Plugins::Plugin* Plugins::FindMaster() const {
  const Plugin* master = nullptr;
  const auto since = [](const Plugin& plugin) {
    return plugin.about.snapshot ? plugin.about.snapshot->id : 0;
  };
  for (const auto& [connection, plugin] : plugins_) {
    if (!plugin.is_master || !IsOurs(plugin)) continue;
    if (!master || since(plugin) > since(*master)) master = &plugin;
  }
  return master;
}

void Plugins::ForwardSmEvents() {
  const Plugin* master = FindMaster();
  if (!master) {
    // A master that dies or hands over during a sweep never reports the sweep's end.
    if (std::exchange(is_sweeping_, false)) listeners_.on_sm_events({.sweeping = false});
    return;
  }
  SmEvents& missed = plugins_[master->about.connection].missed;
  is_sweeping_ = missed.sweeping.value_or(is_sweeping_);
  if (missed.IsUrgent() || missed.sweeping || missed.rules)
    listeners_.on_sm_events(std::exchange(missed, {}));
}

void Plugins::Follow(std::shared_ptr<const Map> map) {
  const MutexLock lock(mutex_);
  map_ = std::move(map);
  ForwardSmEvents();
}

void Plugins::ShareAddresses() {
  const MutexLock lock(mutex_);
  if (!map_ || plugins_.empty()) return;
  std::vector<opensm::Address> addresses;
  for (const EndPort& end : map_->fabric.end_ports()) {
    if (IsUnicast(end.lid)) addresses.push_back({end.guid, end.lid, end.lmc});
  }
  for (auto& [connection, plugin] : plugins_) {
    if (!IsOurs(plugin) || plugin.addresses == addresses) continue;
    plugin.addresses = addresses;
    ToPlugin message;
    opensm::Pack(addresses, *message.mutable_in_use());
    connection->Send(message);
  }
}

std::optional<Plugins::Master> Plugins::master() const {
  const MutexLock lock(mutex_);
  const Plugin* master = FindMaster();
  return master ? std::optional(master->about) : std::nullopt;
}

bool Plugins::HasMaster() const {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(plugins_, [&](const auto& entry) {
    mutex_.AssumeHeld();
    return entry.second.is_master && (!map_ || map_->fabric.nodes().empty() ||
                                      map_->fabric.FindEndPort(entry.second.about.port));
  });
}

bool Plugins::IsConnected(Guid port) const {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(plugins_,
                             [&](const auto& entry) { return entry.second.about.port == port; });
}

std::vector<Guid> Plugins::foreign_subnet_sms() const {
  const MutexLock lock(mutex_);
  std::vector<Guid> ports;
  for (const auto& [connection, plugin] : plugins_) {
    if (!IsOurs(plugin)) ports.push_back(plugin.about.port);
  }
  return ports;
}

void Plugins::ReleaseSweep(std::uint64_t number) {
  const MutexLock lock(mutex_);
  if (const Plugin* master = FindMaster()) Proceed(*master->about.connection, number);
}

void Plugins::RequestSweep() {
  ToPlugin message;
  message.set_sweep(true);
  const MutexLock lock(mutex_);
  if (const Plugin* master = FindMaster()) master->about.connection->Send(message);
}

std::optional<Plugins::Written> Plugins::Write(const Master& master, const Routes& from,
                                               const Routes& to, const opensm::SwitchPaths& paths,
                                               const std::stop_token& stop,
                                               const std::function<void()>& on_slow) {
  ToPlugin message;
  ToPlugin::Wave& wave = *message.mutable_wave();
  opensm::MakePatch(from, to, *wave.mutable_patch());
  for (const auto& [node, path] : paths) {
    ToPlugin::SwitchPath& sent = *wave.add_paths();
    sent.set_node(Raw(node));
    sent.set_directed_route(path.route.data(), path.route.size());
    sent.set_is_live(path.is_live);
    sent.mutable_suspect_blocks()->Add(path.suspect_blocks.begin(), path.suspect_blocks.end());
  }

  const MutexLock lock(mutex_);
  const auto is_replaced = [&] {
    mutex_.AssumeHeld();
    const Plugin* now = FindMaster();
    return !now || !now->about.snapshot || now->about.snapshot->id != master.snapshot->id;
  };
  if (is_replaced()) return std::nullopt;
  wave.set_generation(plugins_[master.connection].generation);
  master.connection->Send(message);
  const auto is_over = [&] {
    mutex_.AssumeHeld();
    return is_replaced() || plugins_[master.connection].answer;
  };
  if (!message_arrived_.wait_for(mutex_, stop, kSlowWave, is_over) && !stop.stop_requested()) {
    on_slow();
    message_arrived_.wait_for(mutex_, stop, kLongestWave, is_over);
  }
  const auto found = plugins_.find(master.connection);
  if (found == plugins_.end()) return std::nullopt;
  Plugin& plugin = found->second;
  const auto answer = std::exchange(plugin.answer, nullptr);
  const bool is_good = answer && !is_replaced() && !answer->written().stale();
  std::optional<Routes> held =
      is_good ? opensm::ApplyPatch(to, answer->written().undone()) : std::nullopt;
  if (!held) {
    plugin.about.snapshot.reset();
    master.connection->HangUp();
    return std::nullopt;
  }
  plugin.about.snapshot->routes = *held;
  const ToDaemon::Written& written = answer->written();
  return Written{.held = *std::move(held),
                 .blocks = written.blocks(),
                 .failed = GuidsOf(written.failed_switches()),
                 .in_sync = written.in_sync(),
                 .drifted = GuidsOf(written.drifted_switches()),
                 .drifted_blocks = written.drifted_blocks()};
}

}  // namespace mapperd
