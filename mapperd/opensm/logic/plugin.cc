#include "mapperd/opensm/logic/plugin.h"

#include "common/codec/report_codec.h"
#include "fmt/core.h"
#include "mapperd/opensm/logic/silent_peers.h"
#include "mapperd/opensm/logic/sweep_requests.h"
#include "mapperd/opensm/logic/table_reader.h"
#include "mapperd/opensm/logic/wave_handler.h"
#include "mapperd/opensm/protocol/plugin_connection.h"

namespace mapperd::opensm {
namespace {

// OpenSM has no event for a port that becomes healthy again.
constexpr std::chrono::seconds kHealthInterval{1};

class PluginLogic final : public Plugin {
 public:
  PluginLogic(Subnet& subnet, SendToDaemon send, Extensions extensions)
      : subnet_(subnet),
        send_(std::move(send)),
        take_over_(extensions.take_over ? *extensions.take_over : no_take_over_check_),
        multicast_(extensions.multicast ? *extensions.multicast : no_multicast_steps_) {}

  void OnTrap(Guid port) override {
    trapped_ = true;
    ToDaemon message;
    message.set_trap(Raw(port));
    Send(message);
  }

  void OnSwitchChanged(Guid node) override {
    // A full sweep that is still held has yet to read anything.
    if (!local_.is_in_full_sweep() || subnet_.Now() >= held_until_) local_.Add(node);
  }

  bool OnChangePolled(Guid node, Guid port) override {
    // Sweeps never overlap. So if a full sweep still seems to be running, it has ended early.
    if (local_.is_in_full_sweep() || !local_.Add(node)) return false;
    OnTrap(port);
    return true;
  }

  void OnSweepStart() override {
    local_.OnFullSweepStart();
    StartAnySweep();
    if (stage_ != Stage::kIdle) CheckHealth();
  }

  bool IsLocalSweepDue() const override { return !subnet_.IsExiting() && local_.IsDue(); }
  void OnLocalSweepStart() override {
    local_.OnLocalSweepStart();
    StartAnySweep();
  }
  LocalSweep TakeLocalSweep() override { return local_.Take(); }

  void OnDiscovered() override {
    local_.OnDiscovered();
    if (!subnet_.IsFirstEngine()) return;
    step_ = SweepStep::kDiscovered;
    Advance();
  }

  bool FillTables() override {
    if (stage_ == Stage::kIdle) return false;
    const bool is_blank = stage_ != Stage::kServing && IsBlank(tables_.routes());
    if (has_unread_switches_ || is_blank || take_over_.IsWaiting()) {
      // The sweep writes nothing, but waves go on.
      take_over_.IsWaiting() && !waves_.has_started() ? tables_.Withhold() : tables_.Refill();
      if (has_unread_switches_) return false;
      if (is_blank && stage_ == Stage::kRead) {
        subnet_.Warn("the switches hold no routes: ports stay in Init until the daemon sends some");
      }
      Offer();
      SendSweepEnd();
      return false;
    }
    sweep_end_.set_blocks(sweep_end_.blocks() + tables_.FillForSweep());
    has_routed_ = true;
    return true;
  }

  void OnTablesWritten() override {
    if (stage_ == Stage::kIdle) return;
    step_ = SweepStep::kTablesWritten;
    Advance();
  }

  void OnSweepEnd() override {
    local_.OnSweepEnd();
    // Another engine may have taken over during this sweep.
    if (stage_ == Stage::kIdle && owes_sweep_end_) SendSweepEnd();
    if (stage_ == Stage::kIdle) return;
    stage_ = Stage::kServing;
    const OptionalPathRules rules{std::make_shared<const PathRules>(subnet_.Rules())};
    if (std::exchange(rules_, rules) != rules) SendRules();
    SendSweepEnd();
    UpdateLocalSweeps();
  }

  void OnStateChange() override { UpdateState(); }

  void OnBlockAnswered(Guid node) override {
    if (stage_ != Stage::kIdle) writer_.OnBlockAnswered(node);
    if (step_ == SweepStep::kReading && !waves_.has_wave()) reader_.OnBlockAnswered();
  }

  bool HoldsSweep() const override {
    return !subnet_.IsExiting() && (step_ != SweepStep::kNone || subnet_.Now() < held_until_);
  }

  void OnConnected() override {
    is_connected_ = true;
    last_state_.clear();
    UpdateState();
    owes_snapshot_ = true;
    Advance();
    SendRules();
    if (subnet_.IsExiting()) return;
    unhealthy_ = subnet_.UnhealthyPorts();
    SendUnhealthy();
    SendHeld();
  }

  void OnMessage(const ToPlugin& message) override {
    if (message.has_hello() && message.hello().protocol() == kProtocol) {
      has_hello_ = awaits_first_map_ = true;
      sweep_hold_ = std::chrono::milliseconds(message.hello().sweep_hold_ms());
      wants_local_sweeps_ = message.hello().local_sweeps();
      UpdateLocalSweeps();
      subnet_.Log("connected to the daemon");
    }
    if (!has_hello_ || subnet_.IsExiting()) return;
    if (take_over_.OnMessage(message) || message.has_sweep()) subnet_.StartSweep();
    if (message.has_changed()) OnUnannouncedChanges(message.changed().switches());
    if (message.has_in_use()) in_use_ = Unpack(message.in_use());
    if (message.has_proceed() && message.proceed() >= sweeps_) held_until_ = {};
    if (!message.has_wave()) return;
    UpdateState();
    if (waves_.has_wave()) {
      ToDaemon answer;
      answer.mutable_written()->set_stale(true);
      return Send(answer);
    }
    SweepIfLinksWereMissed(message.wave());
    waves_.Accept(message.wave());
    local_.OnWave(waves_.paths());
    owes_answer_ = true;
    Advance();
  }

  void OnDisconnected() override {
    has_lost_daemon_ |= has_hello_;
    is_connected_ = has_hello_ = owes_answer_ = false;
    sweep_hold_ = {};  // No sweep is held until the next daemon has sent its Hello.
    held_until_ = {};
    UpdateLocalSweeps();
    Advance();
  }

  bool HasWave() const override { return !subnet_.IsExiting() && waves_.has_wave(); }

  void Poll() override {
    if (subnet_.IsExiting()) return;
    const Clock::time_point now = subnet_.Now();
    const bool has_verdict = take_over_.OnTick(now);
    if (has_verdict) subnet_.StartSweep();
    // OpenSM has no event for a handover.
    if (has_verdict || subnet_.IsMaster() != was_master_) UpdateState();
    Advance();
    if (IsBusy()) return;
    UpdateLocalSweeps();
    if (now >= next_health_check_) CheckHealth();
    if (stage_ == Stage::kIdle || is_before_links_) return;
    const bool opens_links = gate_.WantsSweep();
    const auto add_switch = [&](PortId port) { return local_.Add(port.node); };
    if ((opens_links && !std::ranges::all_of(gate_.held_ports(), add_switch)) ||
        silent_peers_.WantsSweep(now) || requests_.IsRetryDue(now)) {
      requests_.OnRequested();
      subnet_.StartSweep();
    }
  }

  bool IsBusy() const override {
    return !subnet_.IsExiting() && (step_ != SweepStep::kNone || waves_.has_wave());
  }

 private:
  enum class Stage {
    kIdle,     // Not master, or the switches' LFTs have yet to be read.
    kRead,     // The plug-in has read the switches' LFTs.
    kOffered,  // The daemon has been sent that snapshot, and may send waves.
    kServing,  // A sweep has brought the subnet up on these routes.
  };

  // What the plug-in has to do before the sweep may go on.
  enum class SweepStep { kNone, kDiscovered, kReading, kTablesWritten, kWritingMovedLids };

  // After a trap, holds the sweep until the daemon has repaired the routes. Otherwise the repair's
  // SMPs would compete with the sweep's, or wait behind those that cross a failed link.
  void StartAnySweep() {
    is_before_links_ = true;
    UpdateState();
    if (stage_ == Stage::kIdle || !is_connected_) return;
    const bool waiting = std::exchange(trapped_, false);
    ToDaemon message;
    message.mutable_sweep_start()->set_number(++sweeps_);
    message.mutable_sweep_start()->set_waiting(waiting);
    Send(message);
    owes_sweep_end_ = true;
    if (waiting) held_until_ = subnet_.Now() + sweep_hold_;
  }

  void UpdateLocalSweeps() {
    if (subnet_.IsExiting()) return;
    local_.Update(wants_local_sweeps_ && has_hello_ && stage_ == Stage::kServing);
  }

  // The daemon's polls have found changes for which it has had no trap.
  void OnUnannouncedChanges(const google::protobuf::RepeatedField<std::uint64_t>& switches) {
    const auto add_switch = [&](std::uint64_t node) { return local_.Add(Guid{node}); };
    if (std::ranges::all_of(switches, add_switch)) return;
    // A request for a heavy sweep would send OpenSM back to the start of its discovery.
    local_.is_sweeping() ? subnet_.StartLightSweep() : subnet_.StartSweep();
  }

  // Does all the work that needs no further answer. Multicast steps may release OpenSM's lock, and
  // another thread then leaves its work to this one.
  void Advance() {
    if (std::exchange(is_advancing_, true)) return;
    while (!subnet_.IsExiting() && TakeStep()) {
    }
    is_advancing_ = false;
  }

  // Returns false if there is nothing to do now. Only one piece of work writes at a time, and a
  // reading pauses for a wave.
  bool TakeStep() {
    if (waves_.has_started()) return AdvanceWave();
    if (step_ == SweepStep::kWritingMovedLids) return AdvanceMovedLids();
    if (step_ == SweepStep::kDiscovered) {
      ExamineDiscovery();
    } else if (step_ == SweepStep::kTablesWritten) {
      FinishTables();
    } else if (waves_.has_wave()) {
      return AdvanceWave() || waves_.has_started();
    } else if (std::exchange(has_lost_daemon_, false)) {
      if (stage_ != Stage::kIdle)
        multicast_.OnDaemonLost({tables_.routes(), tables_.WithUnconfirmedWrites(),
                                 tables_.NeverRead(), tables_.to_read()});
    } else if (std::exchange(owes_snapshot_, false)) {
      SendSnapshot();
    } else if (step_ == SweepStep::kReading && reader_.Advance()) {
      FinishReading();
    } else {
      return false;
    }
    return true;
  }

  bool AdvanceWave() {
    std::optional<WaveHandler::Answer> answer = waves_.Advance(
        {.generation = stage_ >= Stage::kOffered ? std::optional(generation_) : std::nullopt,
         .has_routed = has_routed_});
    if (!answer) return false;
    if (!answer->written.stale()) {
      if (take_over_.OnWave(tables_.routes()) || answer->needs_routing) subnet_.StartSweep();
      if (take_over_.IsWaiting()) tables_.Withhold();
      if (answer->written.in_sync()) unread_ = tables_.NeverRead();
    }
    if (answer->needs_discovery && !has_unread_switches_ &&
        requests_.AdmitDiscoveryRequest(subnet_.Now())) {
      subnet_.StartSweep();
    }
    if (stage_ != Stage::kServing || !gate_.held_ports().empty()) {
      answer->written.set_in_sync(false);
    }
    ToDaemon message;
    *message.mutable_written() = std::move(answer->written);
    if (std::exchange(owes_answer_, false)) Send(message);
    return true;
  }

  void ExamineDiscovery() {
    step_ = SweepStep::kNone;
    requests_.OnDiscovered();
    for (std::string& text : subnet_.OverrideSettings()) {
      subnet_.Warn(text);
      overrides_.push_back(std::move(text));
    }
    if (stage_ != Stage::kIdle && take_over_.OnDiscovered(tables_.routes())) return UpdateState();
    std::vector<Switch> switches = subnet_.Switches();
    for (const Switch& target : switches) {
      if (target.changed) sweep_end_.add_changed_switches(Raw(target.node));
      if (target.top == 0 && target.changed) multicast_.OnBlankSwitch(target.node);
    }
    // A new master reads every LFT, since another SM may have been master meanwhile.
    std::erase_if(switches, [](const Switch& target) { return target.top == 0; });
    std::vector<Guid> unknown;
    for (const Switch& target : switches) {
      if (stage_ == Stage::kIdle || target.wanted.empty()) unknown.push_back(target.node);
    }
    if (!unknown.empty()) multicast_.OnUnknownSwitches(unknown, subnet_.Links());
    if (stage_ != Stage::kIdle) switches = tables_.ExamineSwitches(/*has_daemon=*/has_hello_);
    has_unread_switches_ = stage_ == Stage::kIdle || !switches.empty();
    if (!has_unread_switches_) reader_.Reset();
    // A host's reboot changes no LFT or hop table. Skipping the engine frees OpenSM's lock sooner.
    if (stage_ == Stage::kServing && !has_unread_switches_ && subnet_.AreHopsCurrent() &&
        tables_.CanStayUnchanged()) {
      return;
    }
    subnet_.RequireEngine();
    if (stage_ != Stage::kServing) subnet_.Reserve(in_use_);
    if (!has_unread_switches_) return;
    // Two parts have joined, each with a master whose daemon writes its LFTs. The other part stays
    // unread, so that no wave writes there, until one master has handed over.
    if (stage_ != Stage::kIdle && subnet_.HasFoundOtherMaster()) return;
    reader_.Start(switches);
    step_ = SweepStep::kReading;
  }

  void FinishReading() {
    step_ = SweepStep::kNone;
    const bool is_complete = reader_.IsComplete();
    const std::vector<Guid> unread = reader_.unread();
    if (!unread.empty()) {
      const char* const assumption = stage_ == Stage::kIdle
                                         ? "the missing blocks count as blank"
                                         : "the missing blocks are left as they are";
      subnet_.Warn(fmt::format("the tables of {} switches, the first {}, have not been read: {}",
                               unread.size(), ToString(unread[0]),
                               is_complete ? assumption : "sweeping again"));
    }
    if (!is_complete) return subnet_.StartSweep();  // FillTables() now fails.
    has_unread_switches_ = false;
    if (stage_ == Stage::kIdle) {
      tables_.AdoptAll();
      if (!IsBlank(tables_.routes())) gate_.OnRoutesAdopted();
      StartGeneration(unread);
      stage_ = Stage::kRead;
      take_over_.Examine(tables_.routes());
      multicast_.Reset();
    } else {
      if (has_hello_) gate_.WaitForDaemon();
      stage_ = std::min(stage_, Stage::kOffered);
      if (tables_.Adopt(reader_.targets())) {
        gate_.OnRoutesAdopted();
        StartGeneration(tables_.NeverRead());
        SendSnapshot();
      }
    }
    reader_.Reset();
  }

  void StartGeneration(std::vector<Guid> unread) {
    ++generation_;
    unread_ = std::move(unread);
  }

  void FinishTables() {
    if (stage_ == Stage::kIdle || !tables_.FinishSweep()) return PrepareLinks();
    writer_.StartWithoutWave();
    step_ = SweepStep::kWritingMovedLids;
  }

  bool AdvanceMovedLids() {
    if (stage_ == Stage::kIdle) {
      writer_.Abandon();
    } else if (const std::optional<WriteResult> result = writer_.Advance()) {
      sweep_end_.set_blocks(sweep_end_.blocks() + result->blocks);
    } else {
      return false;
    }
    PrepareLinks();
    return true;
  }

  // The last step before OpenSM makes links Active.
  void PrepareLinks() {
    is_before_links_ = false;
    if (stage_ != Stage::kIdle) {
      const std::vector<PortId> held_before = gate_.held_ports();
      gate_.Decide();
      const std::vector<PortId> silent =
          silent_peers_.KeptPorts(subnet_.PortsWithSilentPeers(), subnet_.Now());
      std::vector<PortId> kept = gate_.held_ports();
      kept.insert(kept.end(), silent.begin(), silent.end());
      subnet_.KeepPortStates(kept);
      if (gate_.held_ports() != held_before) ReportHeld(held_before);
      Offer();
      multicast_.OnTablesWritten({tables_.routes(), tables_.WithUnconfirmedWrites(),
                                  tables_.NeverRead(), tables_.to_read()},
                                 silent_peers_.WithKeptLinks(gate_.OpenLinks(), silent));
      ScheduleRetry();
    }
    step_ = SweepStep::kNone;
  }

  // Only a sweep sets LinearFDBTop, lets a held link through, or repeats a multicast step.
  void ScheduleRetry() {
    const auto is_confirmed = [&](const Switch& target) { return tables_.IsConfirmed(target); };
    const bool has_left_work =
        tables_.has_low_tops() || multicast_.WantsSweep() ||
        (!gate_.held_ports().empty() && !std::ranges::all_of(subnet_.Switches(), is_confirmed));
    requests_.OnSweepEnd(has_left_work, subnet_.Now());
  }

  // A daemon asks for a sweep when it sees a change that no trap reported. A daemon that has just
  // started has no earlier view, and cannot tell. So a sweep follows if its first map has a link
  // between switches in Init.
  void SweepIfLinksWereMissed(const ToPlugin::Wave& wave) {
    if (wave.position() != ToPlugin::Wave::POSITION_LAST) return;
    if (!std::exchange(awaits_first_map_, false) || !wave.has_inactive_ports()) return;
    requests_.RetrySoon(subnet_.Now());
  }

  void ReportHeld(std::span<const PortId> held_before) {
    // A link that goes from Init to Active sets no PortStateChange.
    for (const PortId& port : held_before) sweep_end_.add_changed_switches(Raw(port.node));
    SendHeld();
    const std::vector<PortId>& ports = gate_.held_ports();
    if (ports.empty()) return subnet_.Log("no link is kept in Init any more");
    subnet_.Warn(fmt::format(
        "{} links, the first at port {} of switch {}, stay in Init until the switches hold tables "
        "that are safe with them",
        ports.size() / 2, static_cast<int>(ports[0].port), ToString(ports[0].node)));
  }

  void UpdateState() {
    if (subnet_.IsExiting()) return;
    // Until its first routing, a new master may still be in the DISCOVERING state.
    const bool is_taking_over = !was_master_ && stage_ <= Stage::kRead;
    if (!subnet_.IsFirstEngine() || (!subnet_.IsMaster() && !is_taking_over)) StopServing();
    was_master_ = subnet_.IsMaster();
    ToDaemon message;
    ToDaemon::State& state = *message.mutable_state();
    state.set_protocol(kProtocol);
    state.set_port(Raw(subnet_.port()));
    state.set_master(was_master_);
    state.set_fault(take_over_.fault());
    if (!subnet_.IsFirstEngine() && state.fault().empty()) {
      state.set_fault(
          "OpenSM routes with another engine: put mapperd first in its routing_engine, and "
          "restart it");
    }
    for (const std::string& text : overrides_) state.add_overrides(text);
    if (message.SerializeAsString() == last_state_) return;
    last_state_ = message.SerializeAsString();
    Send(message);
  }

  void StopServing() {
    stage_ = Stage::kIdle;
    UpdateLocalSweeps();
    has_routed_ = false;
    rules_ = {};
    reader_.Reset();
    if (step_ == SweepStep::kReading) step_ = SweepStep::kNone;
    const bool held_links = !gate_.held_ports().empty();
    gate_.Reset();
    if (held_links) SendHeld();
  }

  void Offer() {
    if (stage_ != Stage::kRead) return;
    stage_ = Stage::kOffered;
    UpdateState();
    SendSnapshot();
  }

  void CheckHealth() {
    next_health_check_ = subnet_.Now() + kHealthInterval;
    if (!is_connected_ || !was_master_) return;
    const std::vector<PortId> ports = subnet_.UnhealthyPorts();
    if (std::exchange(unhealthy_, ports) != ports) SendUnhealthy();
  }

  void Send(const ToDaemon& message) {
    if (is_connected_) send_(message);
  }

  void SendSnapshot() {
    if (stage_ < Stage::kOffered || !is_connected_) return;
    owes_snapshot_ = false;
    ToDaemon message;
    ToDaemon::LftSnapshot& snapshot = *message.mutable_snapshot();
    snapshot.set_generation(generation_);
    MakePatch({}, tables_.routes(), *snapshot.mutable_routes());
    for (const Guid node : unread_) snapshot.add_unread_switches(Raw(node));
    MakePatch(tables_.routes(), tables_.WithUnconfirmedWrites(), *snapshot.mutable_unconfirmed());
    take_over_.Describe(snapshot);
    Send(message);
  }

  void SendRules() {
    if (!rules_.rules) return;
    ToDaemon message;
    ToProto(rules_, message.mutable_rules());
    Send(message);
  }

  void SendUnhealthy() {
    ToDaemon message;
    Pack(unhealthy_, *message.mutable_unhealthy());
    Send(message);
  }

  void SendHeld() {
    ToDaemon message;
    Pack(gate_.held_ports(), *message.mutable_held());
    Send(message);
  }

  void SendSweepEnd() {
    owes_sweep_end_ = false;
    ToDaemon message;
    *message.mutable_sweep_end() = std::exchange(sweep_end_, {});
    Pack(subnet_.PresentAddresses(), *message.mutable_sweep_end()->mutable_present());
    Send(message);
  }

  Subnet& subnet_;
  const SendToDaemon send_;
  TakeOverCheck no_take_over_check_;
  MulticastSteps no_multicast_steps_;
  TakeOverCheck& take_over_;
  MulticastSteps& multicast_;

  Tables tables_{subnet_};
  TableReader reader_{subnet_};
  WaveWriter writer_{subnet_, tables_};
  LinkGate gate_{subnet_, tables_};
  WaveHandler waves_{tables_, writer_, gate_, multicast_};
  SilentPeers silent_peers_;
  bool is_advancing_ = false;

  // Of OpenSM.
  Stage stage_ = Stage::kIdle;
  bool was_master_ = false;
  bool has_routed_ = false;  // OpenSM has had these routes from FillTables.
  std::uint64_t generation_ = 0;
  std::vector<Guid> unread_;  // The switches whose rows in this generation are only guesses.
  std::vector<Address> in_use_;
  std::vector<std::string> overrides_;
  OptionalPathRules rules_;  // As of the last sweep's end. During a sweep they are incomplete.
  std::vector<PortId> unhealthy_;
  Clock::time_point next_health_check_;

  // Of its sweeps.
  SweepStep step_ = SweepStep::kNone;
  bool has_unread_switches_ = false;  // So this sweep must write nothing.
  bool is_before_links_ = false;      // This sweep has yet to decide which links to leave alone.
  bool trapped_ = false;
  bool owes_sweep_end_ = false;
  std::uint64_t sweeps_ = 0;
  Clock::time_point held_until_;
  SweepRequests requests_;
  LocalSweeps local_{subnet_};
  ToDaemon::SweepEnd sweep_end_;

  // Of the daemon.
  bool is_connected_ = false;
  bool has_hello_ = false;
  bool wants_local_sweeps_ = false;
  bool awaits_first_map_ = false;
  bool owes_snapshot_ = false;  // A snapshot cannot be taken in the middle of a wave.
  bool owes_answer_ = false;    // The wave came by this connection.
  bool has_lost_daemon_ = false;
  std::chrono::milliseconds sweep_hold_{};
  std::string last_state_;
};

}  // namespace

std::unique_ptr<Plugin> Plugin::Make(Subnet& subnet, SendToDaemon send, Extensions extensions) {
  return std::make_unique<PluginLogic>(subnet, std::move(send), extensions);
}

}  // namespace mapperd::opensm
