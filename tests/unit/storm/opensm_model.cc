#include "tests/unit/storm/opensm_model.h"

#include "tests/unit/storm/partial_view.h"

namespace mapperd::storm {
namespace {

constexpr Duration kSmpTimeout = 800ms;  // Four tries of 200 ms.
constexpr Duration kPluginTimer = 100ms;
constexpr Duration kLightSweepInterval = 10s;

}  // namespace

OpenSmModel::OpenSmModel(World& world, Hardware& hardware, LidFile& lid_file, Connect connect)
    : world_(world),
      hardware_(hardware),
      lid_file_(lid_file),
      connect_(std::move(connect)),
      timers_(world),
      plugin_(opensm::Plugin::Make(
          *this, [this](const opensm::ToDaemon& message) { socket_->to_daemon.Send(message); },
          {.multicast = &multicast_.steps()})) {
  StartSweep();
  timers_.After(world_.Between(2ms, kPluginTimer), [this] { RunTimer(); });
  timers_.After(kLightSweepInterval, [this] { RunSweepTimer(); });
}

OpenSmModel::~OpenSmModel() {
  if (socket_) socket_->Close();
}

void OpenSmModel::OnTrap(Slot from) {
  if (!is_master_) return;
  if (!suppresses_sweeps_) StartSweep();
  const Node& node = hardware_.at(from).node;
  plugin_->OnTrap(node.ports[0].guid);
  if (!suppresses_sweeps_) return;
  switches_.contains(node.guid) ? plugin_->OnSwitchChanged(node.guid) : StartSweep();
  Then(&OpenSmModel::PollPlugin, 1ms);
}

// The plug-in's shell.

void OpenSmModel::RunTimer() {
  if (!socket_) ConnectToDaemon();
  PollPlugin();
  timers_.After(kPluginTimer, [this] { RunTimer(); });
}

void OpenSmModel::ConnectToDaemon() {
  socket_ = connect_();
  if (!socket_) return;
  const auto on_message = [this](const opensm::ToPlugin& message) {
    plugin_->OnMessage(message);
    PollPlugin();
  };
  const auto on_closed = [this] {
    plugin_->OnDisconnected();
    socket_.reset();
    PollPlugin();
  };
  socket_->to_plugin.Receive(timers_.WhileAlive(on_message), timers_.WhileAlive(on_closed));
  plugin_->OnConnected();
}

void OpenSmModel::PollPlugin() {
  plugin_->Poll();
  if (!is_sweeping_ && plugin_->IsLocalSweepDue()) BeginLocalSweep();
  if (waiting_ == nullptr) return;
  if (waits_for_answers_ ? in_flight_ > 0 : plugin_->HoldsSweep()) return;
  (this->*std::exchange(waiting_, nullptr))();
}

// Sweeps.

void OpenSmModel::RunSweepTimer() {
  timers_.After(kLightSweepInterval, [this] { RunSweepTimer(); });
  LightSweep();
}

// OpenSM keeps a signal that comes during its own sweep, and drops one during a local sweep.
void OpenSmModel::StartLightSweep() {
  is_light_sweep_due_ = is_sweeping_ && !is_local_;
  if (!is_sweeping_) Then(&OpenSmModel::LightSweep, 1ms);
}

void OpenSmModel::LightSweep() {
  if (is_sweeping_) return;
  const auto has_changed = [&](const auto& entry) {
    if (!CanReach(entry.first)) return true;
    const Device& device = hardware_.at(*hardware_.SlotOf(entry.first));
    return device.port_state_change &&
           !plugin_->OnChangePolled(entry.first, device.node.ports[0].guid);
  };
  if (has_error_ || std::ranges::any_of(switches_, has_changed)) StartSweep();
}

void OpenSmModel::StartSweep() {
  is_sweep_due_ = true;
  if (!std::exchange(is_sweeping_, true)) Then(&OpenSmModel::BeginSweep, 1ms);
}

void OpenSmModel::Then(Step step, Duration at_most) {
  timers_.After(world_.UpTo(at_most), [this, step] { (this->*step)(); });
}

void OpenSmModel::Wait(Step step, bool for_answers) {
  waiting_ = step;
  waits_for_answers_ = for_answers;
  timers_.After(0s, [this] { PollPlugin(); });
}

void OpenSmModel::BeginSweep() {
  world_.Count("sweeps");
  is_local_ = false;
  plugin_->OnSweepStart();
  Wait(&OpenSmModel::BeginDiscovery, /*for_answers=*/false);
}

void OpenSmModel::BeginDiscovery() {
  is_sweep_due_ = has_error_ = false;
  kept_.clear();
  Then(&OpenSmModel::ReadFabric, 30ms);
}

void OpenSmModel::ReadFabric() {
  found_ = hardware_.Discover();
  for (auto& [node, known] : switches_) known.facts = {.node = node};
  read_ = {found_->switches().begin(), found_->switches().end()};
  NoteDiscovery();
}

void OpenSmModel::BeginLocalSweep() {
  world_.Count("local sweeps");
  is_sweeping_ = is_local_ = true;
  kept_.clear();
  plugin_->OnLocalSweepStart();
  Wait(&OpenSmModel::ReadChangedSwitches, /*for_answers=*/false);
}

void OpenSmModel::ReadChangedSwitches() {
  const opensm::LocalSweep sweep = plugin_->TakeLocalSweep();
  std::optional<PartialView> view = ReadSome(*found_, *hardware_.Discover(), sweep.switches);
  const auto answers = [&](Guid node) {
    const auto path = sweep.paths->find(node);
    return !switches_.contains(node) ||
           (path != sweep.paths->end() && Leads(path->second.route, node));
  };
  if (!view || !std::ranges::all_of(view->read, answers) ||
      DirectedRoutes(view->fabric, port()).size() != view->fabric.switches().size()) {
    return Then(&OpenSmModel::GiveUpLocalSweep, kSmpTimeout);
  }
  found_ = std::make_shared<const Fabric>(std::move(view->fabric));
  read_ = std::move(view->read);
  NoteDiscovery();
}

void OpenSmModel::GiveUpLocalSweep() {
  world_.Count("local sweeps that gave up");
  is_sweep_due_ = true;
  EndSweep();
}

void OpenSmModel::NoteDiscovery() {
  for (auto& [node, route] : DirectedRoutes(*found_, port())) {
    KnownSwitch& known = switches_[node];
    known.route = route;
    known.facts.changed = known.facts.rewrite = false;
    if (!read_.contains(node)) continue;
    const Device& device = hardware_.at(*hardware_.SlotOf(node));
    const bool is_active = std::ranges::any_of(found_->Find(node)->ports, [](const Port& own) {
      return own.peer && own.state == PortState::kActive;
    });
    known.facts = {
        .node = node,
        .top = device.lft.top,
        .is_active = is_active,
        .changed = device.port_state_change,
        .rewrite = rewrites_all_ || known.wanted.empty() || device.port_state_change || !is_active};
  }
  for (const EndPort& end : found_->end_ports()) {
    if (IsRead(end)) ports_[end.guid] = end.lid;
  }
  Then(&OpenSmModel::EndDiscovery, 30ms);
}

void OpenSmModel::EndDiscovery() {
  // OpenSM waits for every outstanding SMP, and so for the plug-in's too.
  if (in_flight_ > 0) return Wait(&OpenSmModel::EndDiscovery, /*for_answers=*/true);
  if (is_sweep_due_) return is_local_ ? GiveUpLocalSweep() : BeginDiscovery();
  world_.Log(
      fmt::format("  OpenSM has read {} of {} switches", read_.size(), found_->switches().size()));
  plugin_->OnDiscovered();
  Wait(&OpenSmModel::AssignLids, /*for_answers=*/false);
}

void OpenSmModel::AssignLids() {
  std::erase_if(switches_, [&](const auto& entry) { return !found_->RowOf(entry.first); });
  std::erase_if(ports_, [&](const auto& entry) { return !found_->FindEndPort(entry.first); });
  multicast_.ForgetDroppedSwitches();
  is_master_ = true;
  for (const EndPort& end : found_->end_ports()) {
    if (!IsRead(end)) continue;
    const auto [entry, is_new] = lid_file_.lids.try_emplace(end.guid);
    if (is_new) entry->second = static_cast<Lid>(lid_file_.last += lid_file_.stride);
    ports_[end.guid] = entry->second;
    const End own{*hardware_.SlotOf(end.id.node), end.id.port};
    const bool is_switch = end.role == EndPort::Role::kSwitch;
    if (!CanReach(found_->switches()[*end.row]) ||
        (!is_switch && hardware_.port(own).state == PortState::kDown)) {
      has_error_ = true;
      continue;
    }
    hardware_.SetLid(own, entry->second);
    if (is_switch && switches_.at(end.id.node).facts.changed) {
      hardware_.ClearPortStateChange(own.slot);
    }
  }
  Then(&OpenSmModel::WriteTables, 5ms);
}

void OpenSmModel::WriteTables() {
  if (is_local_ && has_error_) return GiveUpLocalSweep();
  const int top = lid_file_.last;
  if (!is_cache_valid_) {
    for (auto& [node, known] : switches_) {
      Grow(known, top);
      std::ranges::fill(known.wanted, kNoRoute);
    }
    hops_ = Cabling();
    if (!plugin_->FillTables()) return is_local_ ? GiveUpLocalSweep() : EndSweep();
    is_cache_valid_ = true;
  }
  const int before = in_flight_;
  for (auto& [node, known] : switches_) {
    if (known.facts.top != top) {
      const auto set_top = [&hardware = hardware_, top](Slot slot) {
        hardware.SetTop(slot, top);
        return Block();
      };
      SendSmp(node, nullptr, /*is_set=*/true, set_top,
              [this, top, guid = node](const Block&) { switches_.at(guid).facts.top = top; });
    }
    for (std::size_t first = 0; first < known.wanted.size(); first += kLidsPerBlock) {
      const std::span answered = std::span(known.answered).subspan(first, kLidsPerBlock);
      if (!known.facts.rewrite &&
          std::equal(answered.begin(), answered.end(), &known.wanted[first])) {
        continue;
      }
      std::ranges::fill(answered, PortNum{0});
      WriteBlock(node, static_cast<int>(first / kLidsPerBlock), nullptr);
    }
  }
  if (in_flight_ > before) world_.Log(fmt::format("  OpenSM sends {} Sets", in_flight_ - before));
  Wait(&OpenSmModel::EndRouting, /*for_answers=*/true);
}

void OpenSmModel::EndRouting() {
  plugin_->OnTablesWritten();
  Wait(&OpenSmModel::WriteGroups, /*for_answers=*/false);
}

void OpenSmModel::WriteGroups() {
  multicast_.WriteAllGroups();
  Wait(&OpenSmModel::ActivateLinks, /*for_answers=*/true);
}

void OpenSmModel::ActivateLinks() {
  if (is_local_ && has_error_) return GiveUpLocalSweep();
  std::vector<End> links;
  for (const Guid node : found_->switches()) {
    const std::vector<Port>& ports = found_->Find(node)->ports;
    for (std::size_t number = 1; number < ports.size(); ++number) {
      const PortId id{node, static_cast<PortNum>(number)};
      const std::optional<PortId> peer = ports[number].peer;
      if (!peer || ports[number].state != PortState::kInit) continue;
      if (kept_.contains(id) || kept_.contains(*peer)) continue;
      const End end{*hardware_.SlotOf(node), id.port};
      const bool to_switch = found_->RowOf(peer->node).has_value();
      if (!CanReach(node) || (to_switch && !CanReach(peer->node)) ||
          hardware_.port(end).state == PortState::kDown) {
        has_error_ = true;
        continue;
      }
      // The Set that activates a port carries its LID too.
      if (!to_switch)
        hardware_.SetLid(*hardware_.PeerOf(end), ports_.at(found_->Find(*peer)->guid));
      if (!to_switch || id < *peer) links.push_back(end);
    }
  }
  if (!links.empty() || !kept_.empty()) {
    world_.Log(fmt::format("  OpenSM activates {} links, and keeps {} ports as they are",
                           links.size(), kept_.size()));
  }
  hardware_.Activate(links);
  // OpenSM learns the new states from the answers.
  std::vector<Node> nodes(found_->nodes().begin(), found_->nodes().end());
  for (const End link : links) {
    for (const End end : {link, *hardware_.PeerOf(link)}) {
      const Node* node = found_->Find(hardware_.at(end.slot).node.guid);
      nodes[node - found_->nodes().data()].port(end.port).state = PortState::kActive;
      if (node->IsSwitch()) switches_.at(node->guid).facts.is_active = true;
    }
  }
  if (!links.empty()) found_ = std::make_shared<const Fabric>(std::move(nodes));
  rewrites_all_ &= has_error_;
  timers_.After(world_.UpTo(5ms), [this] {
    if (is_local_ && has_error_) return GiveUpLocalSweep();
    plugin_->OnSweepEnd();
    EndSweep();
  });
}

void OpenSmModel::EndSweep() {
  is_sweeping_ = false;
  if (is_sweep_due_) StartSweep();
  if (std::exchange(is_light_sweep_due_, false)) StartLightSweep();
  if (plugin_->IsLocalSweepDue()) Then(&OpenSmModel::PollPlugin, 1ms);
}

// SMPs.

bool OpenSmModel::Leads(const DirectedRoute& route, Guid node) const {
  const std::vector<Slot> way = hardware_.Follow(route);
  return !way.empty() && hardware_.at(way.back()).node.guid == node;
}

void OpenSmModel::SendSmp(Guid node, const DirectedRoute* route, bool is_set,
                          std::function<Block(Slot)> serve,
                          std::function<void(const Block&)> on_answer) {
  KnownSwitch& known = switches_.at(node);
  ++in_flight_;
  const auto finish = timers_.WhileAlive(
      [this, is_set, on_answer = std::move(on_answer)](const std::optional<Block>& answer) {
        --in_flight_;
        has_error_ |= is_set && !answer;
        if (answer) on_answer(*answer);
        if (std::exchange(is_poll_pending_, true)) return;
        timers_.After(100us, [this] {
          is_poll_pending_ = false;
          PollPlugin();
        });
      });
  known.last_arrival = std::max(known.last_arrival, world_.now()) + world_.Between(100us, 3ms);
  world_.At(known.last_arrival, [&world = world_, &hardware = hardware_, finish, is_set, node,
                                 serve = std::move(serve),
                                 path = route != nullptr ? *route : known.route] {
    const std::vector<Slot> way = hardware.Follow(path);
    const auto loses = [&](Slot slot) {
      const Loss& loss = hardware.at(slot).loss;
      return world.Chance(slot == way.back() ? loss.requests : loss.in_transit);
    };
    const bool arrives = !way.empty() && std::ranges::none_of(way, loses);
    std::optional<Block> answer = arrives ? std::optional(serve(way.back())) : std::nullopt;
    if (arrives && world.Chance(hardware.at(way.back()).loss.answers)) answer.reset();
    if (!answer) {
      const std::string what =
          fmt::format("lost {} of {}", arrives ? "answers" : "requests", is_set ? "Sets" : "Gets");
      world.Count(what);
      world.Log(fmt::format("    {}: {}", what, hardware.NameOf(*hardware.SlotOf(node))));
    }
    world.After(answer ? 100us : kSmpTimeout, [finish, answer] { finish(answer); });
  });
}

Clock::duration OpenSmModel::SmpLifetime() const { return kSmpTimeout; }

void OpenSmModel::OnBlock(Guid node, int number, const Block& block) {
  const auto known = switches_.find(node);
  if (known == switches_.end() || number * kLidsPerBlock >= std::ssize(known->second.answered)) {
    return;
  }
  std::ranges::copy(block, known->second.answered.begin() + number * kLidsPerBlock);
  plugin_->OnBlockAnswered(node);
}

void OpenSmModel::ReadBlock(Guid node, int block, const DirectedRoute* route) {
  SendSmp(
      node, route, /*is_set=*/false,
      [&hardware = hardware_, block](Slot slot) { return hardware.ReadBlock(slot, block); },
      std::bind_front(&OpenSmModel::OnBlock, this, node, block));
}

void OpenSmModel::WriteBlock(Guid node, int block, const DirectedRoute* route) {
  Block entries;
  std::copy_n(&switches_.at(node).wanted.at(block * kLidsPerBlock), kLidsPerBlock, entries.begin());
  const auto write = [&hardware = hardware_, block, entries](Slot slot) {
    hardware.WriteBlock(slot, block, entries);
    return entries;
  };
  SendSmp(node, route, /*is_set=*/true, write,
          std::bind_front(&OpenSmModel::OnBlock, this, node, block));
}

// What the plug-in sees of OpenSM's state.

void OpenSmModel::Grow(KnownSwitch& known, int top) {
  const std::size_t size = (top / kLidsPerBlock + 1) * kLidsPerBlock;
  if (size <= known.wanted.size()) return;
  known.wanted.resize(size, kNoRoute);
  known.answered.resize(size, kNoRoute);
}

void OpenSmModel::AllocateTables(Guid node) {
  KnownSwitch& known = switches_.at(node);
  Grow(known, known.facts.top);
}

void OpenSmModel::AvoidRewrite(Guid node) {
  opensm::Switch& facts = switches_.at(node).facts;
  facts.rewrite &= facts.changed && world_.Has(Plant::kRewriteChangedSwitches);
}

void OpenSmModel::KeepPortStates(std::span<const PortId> ports) {
  if (!ports.empty()) world_.Count("sweeps that held links in Init");
  if (!world_.Has(Plant::kActivateHeldLinks)) kept_.insert(ports.begin(), ports.end());
}

std::optional<opensm::Switch> OpenSmModel::FindSwitch(Guid node) const {
  const auto known = switches_.find(node);
  if (known == switches_.end()) return std::nullopt;
  opensm::Switch facts = known->second.facts;
  facts.wanted = known->second.wanted;
  facts.answered = known->second.answered;
  return facts;
}

std::vector<opensm::Switch> OpenSmModel::Switches() const {
  std::vector<opensm::Switch> all;
  all.reserve(switches_.size());
  for (const auto& [node, known] : switches_) all.push_back(*FindSwitch(node));
  return all;
}

std::vector<opensm::SwitchLink> OpenSmModel::Links() const {
  std::vector<opensm::SwitchLink> links;
  for (const auto& [first, second] : Cabling()) {
    links.push_back({first, second, found_->Find(first)->state == PortState::kActive});
  }
  return links;
}

std::vector<std::pair<PortId, PortId>> OpenSmModel::Cabling() const {
  std::vector<std::pair<PortId, PortId>> cables;
  for (const Guid node : found_->switches()) {
    const std::vector<Port>& ports = found_->Find(node)->ports;
    for (std::size_t number = 1; number < ports.size(); ++number) {
      const PortId id{node, static_cast<PortNum>(number)};
      const std::optional<PortId> peer = ports[number].peer;
      if (peer && id < *peer && found_->RowOf(peer->node)) cables.emplace_back(id, *peer);
    }
  }
  return cables;
}

std::vector<opensm::Address> OpenSmModel::PresentAddresses() const {
  std::vector<opensm::Address> addresses;
  addresses.reserve(ports_.size());
  for (const auto& [guid, lid] : ports_) addresses.push_back({guid, lid});
  return addresses;
}

std::vector<opensm::Address> OpenSmModel::ReservedAddresses() const {
  std::vector<opensm::Address> addresses;
  addresses.reserve(lid_file_.lids.size());
  for (const auto& [guid, lid] : lid_file_.lids) addresses.push_back({guid, lid});
  return addresses;
}

std::optional<std::vector<opensm::Address>> OpenSmModel::ComingAddresses() const {
  std::vector<opensm::Address> addresses;
  for (const auto& [guid, lid] : ports_) {
    const auto entry = lid_file_.lids.find(guid);
    if (entry == lid_file_.lids.end()) return std::nullopt;
    addresses.push_back({guid, entry->second});
  }
  return addresses;
}

}  // namespace mapperd::storm
