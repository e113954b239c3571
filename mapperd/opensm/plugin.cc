// The plug-in's two sides: OpenSM's hooks, and the thread that talks to the daemon.

#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/base/run_dir.h"
#include "common/codec/rules_codec.h"
#include "fmt/core.h"
#include "mapperd/opensm/protocol/wire.h"
#include "mapperd/opensm/subnet.h"
#include "mapperd/opensm/tables.h"
#include "proto/opensm.pb.h"

namespace mapperd::opensm {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;  // For reconnecting, and for a handover, which has no event.

constexpr int kMostFailedReads = 2;  // One switch that hangs must not keep the subnet down.

class Plugin final : public Hooks {
 public:
  explicit Plugin(Subnet& subnet) : subnet_(subnet), tables_(subnet) {}

  ~Plugin() override {
    talker_.request_stop();
    watcher_.request_stop();
    const std::lock_guard lock(mutex_);
    if (wire_) wire_->HangUp();
  }

  void OnTrap(Guid port) override {
    ToDaemon message;
    message.set_trap(Raw(port));
    const std::lock_guard lock(mutex_);
    trapped_ = true;
    if (wire_) wire_->Send(message);
  }

  // A repair's writes would queue behind the sweep's requests, so after a trap the sweep waits.
  void OnSweepStart() override {
    {
      // OpenSM starts the sweep before it reports the trap, but does both under its lock.
      const std::lock_guard lock(subnet_);
      // Only now are the port and the engines set up.
      if (!talker_.joinable()) StartThreads();
      UpdateState();
      if (stage_ == Stage::kIdle) return;
    }
    std::unique_lock lock(mutex_);
    if (!wire_) return;
    const bool waiting = std::exchange(trapped_, false);
    ToDaemon message;
    message.mutable_sweep_start()->set_number(++sweeps_);
    message.mutable_sweep_start()->set_waiting(waiting);
    wire_->Send(message);
    if (waiting) wake_.wait_for(lock, sweep_hold_, [&] { return !wire_ || released_ >= sweeps_; });
  }

  void OnDiscovered() override {
    const std::lock_guard writing(writing_);
    const std::lock_guard lock(subnet_);
    if (!subnet_.IsFirstEngine()) return;
    for (std::string& text : subnet_.OverrideSettings()) {
      subnet_.Warn(text);
      overrides_.push_back(std::move(text));
    }
    bool meets_live_switch = false;
    for (const Switch& target : subnet_.Switches()) {
      if (target.changed) sweep_end_.add_changed_switches(Raw(target.node));
      meets_live_switch |= target.wanted.empty() && target.is_active;
    }
    // After a host's reboot nothing needs working out again, which saves OpenSM's lock for others.
    if (stage_ == Stage::kServing && subnet_.HopsStillHold() && tables_.ServeAsTheyAre()) return;
    subnet_.RequireEngine();
    if (stage_ != Stage::kServing) subnet_.Reserve(in_use_);
    // A new master starts from what the switches hold, since another may have come between. So does
    // one that meets a switch which is at work already: its table must not be wiped.
    if (stage_ != Stage::kIdle && !meets_live_switch) return;
    if (!tables_.ReadSwitches(/*accept_gaps=*/failed_reads_ == kMostFailedReads)) {
      ++failed_reads_;
      stage_ = Stage::kIdle;  // The engine fails, and no wave is taken.
      return subnet_.StartSweep();
    }
    failed_reads_ = 0;
    stage_ = Stage::kRead;
    ++generation_;
  }

  bool FillTables() override {
    if (stage_ == Stage::kIdle) return false;
    if (stage_ != Stage::kServing && IsBlank(tables_.routes())) {
      if (stage_ == Stage::kRead) {
        subnet_.Warn("the switches hold no routes: ports stay in Init until the daemon sends some");
      }
      Offer();
      SendSweepEnd();
      return false;
    }
    sweep_end_.set_blocks(sweep_end_.blocks() + tables_.FillForSweep());
    filled_ = true;
    return true;
  }

  void OnTablesWritten() override {
    const std::lock_guard writing(writing_);
    const std::lock_guard lock(subnet_);
    if (stage_ == Stage::kIdle) return;
    sweep_end_.set_blocks(sweep_end_.blocks() + tables_.FinishSweep());
    Offer();
  }

  void OnSweepEnd() override {
    const std::lock_guard lock(subnet_);
    if (stage_ == Stage::kIdle) return;
    stage_ = Stage::kServing;
    const KnownRules rules{std::make_shared<const PathRules>(subnet_.Rules())};
    if (std::exchange(rules_, rules) != rules) SendRules();
    SendSweepEnd();
  }

  void OnStateChange() override {
    const std::lock_guard lock(subnet_);
    UpdateState();
  }

 private:
  enum class Stage {
    kIdle,     // Not master.
    kRead,     // It knows what the switches hold.
    kOffered,  // So does the daemon, which may send waves.
    kServing,  // A sweep has brought the subnet up on these routes.
  };

  void StartThreads() {
    talker_ = std::jthread([this](const std::stop_token& stop) { Talk(stop); });
    watcher_ = std::jthread([this](const std::stop_token& stop) {
      while (Pause(stop)) OnStateChange();
    });
  }

  bool Pause(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, stop, kTick, [] { return false; });
    return !stop.stop_requested();
  }

  void Send(const ToDaemon& message) {
    const std::lock_guard lock(mutex_);
    if (wire_) wire_->Send(message);
  }

  // This and the next four need OpenSM's lock.
  void UpdateState() {
    if (subnet_.IsLeaving()) return;
    // Between OnDiscovered and its first routing, a new master may still call itself discovering.
    if (!subnet_.IsMaster() && (stage_ != Stage::kRead || was_master_)) {
      stage_ = Stage::kIdle;
      filled_ = false;
      rules_ = {};
    }
    was_master_ = subnet_.IsMaster();
    ToDaemon message;
    ToDaemon::State& state = *message.mutable_state();
    state.set_protocol(kProtocol);
    state.set_port(Raw(subnet_.port()));
    state.set_master(subnet_.IsMaster());
    if (!subnet_.IsFirstEngine()) {
      state.set_fault(
          "OpenSM routes with another engine: set `routing_engine mapperd,no_fallback` in "
          "opensm.conf and restart it");
    }
    for (const std::string& text : overrides_) state.add_overrides(text);
    if (message.SerializeAsString() == last_state_) return;
    last_state_ = message.SerializeAsString();
    Send(message);
  }

  void Offer() {
    if (stage_ != Stage::kRead) return;
    stage_ = Stage::kOffered;
    UpdateState();
    SendHolding();
  }

  void SendHolding() {
    if (stage_ < Stage::kOffered) return;
    ToDaemon message;
    message.mutable_holding()->set_generation(generation_);
    MakePatch({}, tables_.routes(), *message.mutable_holding()->mutable_routes());
    Send(message);
  }

  void SendRules() {
    if (!rules_.rules) return;
    ToDaemon message;
    ToProto(rules_, message.mutable_rules());
    Send(message);
  }

  void SendSweepEnd() {
    ToDaemon message;
    *message.mutable_sweep_end() = std::exchange(sweep_end_, {});
    Pack(subnet_.PresentAddresses(), *message.mutable_sweep_end()->mutable_present());
    Send(message);
  }

  void Talk(const std::stop_token& stop) {
    const std::filesystem::path path = RunDir() / kPluginSocket;
    bool complained = false;
    do {
      if (Descriptor socket = Connect(path)) complained &= !Serve(std::move(socket), stop);
      if (stop.stop_requested() || std::exchange(complained, true)) continue;
      subnet_.Warn(fmt::format(
          "no daemon in route mode answers on {}: the tables stay as they are, and repairs have "
          "stopped until one does",
          path.string()));
    } while (Pause(stop));
  }

  // Returns whether the daemon was one that it could work with.
  bool Serve(Descriptor socket, const std::stop_token& stop) {
    Wire wire(std::move(socket));
    {
      const std::lock_guard subnet_lock(subnet_);
      SetWire(&wire);
      last_state_.clear();
      UpdateState();
      SendHolding();
      SendRules();
    }
    bool greeted = false;
    for (ToPlugin message; !stop.stop_requested() && wire.Receive(message);) {
      if (message.has_hello() && message.hello().protocol() == kProtocol) {
        greeted = true;
        subnet_.Log("connected to the daemon");
      }
      if (greeted) Handle(message);
    }
    SetWire(nullptr);
    return greeted;
  }

  void SetWire(Wire* wire) {
    const std::lock_guard lock(mutex_);
    wire_ = wire;
    sweep_hold_ = {};  // Only a daemon that greets may hold a sweep.
    wake_.notify_all();
  }

  void Handle(const ToPlugin& message) {
    if (message.has_wave()) {
      ToDaemon answer;
      WriteWave(message.wave(), *answer.mutable_written());
      Send(answer);
    } else if (message.has_in_use()) {
      const std::lock_guard lock(subnet_);
      in_use_ = Unpack(message.in_use());
    } else if (message.has_sweep()) {
      if (!subnet_.IsLeaving()) subnet_.StartSweep();
    } else {
      const std::lock_guard lock(mutex_);
      if (message.has_hello()) {
        sweep_hold_ = message.hello().sweep_hold_ms() * 1ms;
      }
      released_ = std::max(released_, message.proceed());
      wake_.notify_all();
    }
  }

  void WriteWave(const ToPlugin::Wave& wave, ToDaemon::Written& answer) {
    Ways ways;
    for (const ToPlugin::Way& sent : wave.ways()) {
      Way& way = ways[Guid{sent.node()}];
      for (const char port : sent.directed_route()) way.route.push_back(static_cast<PortNum>(port));
      way.is_live = sent.is_live();
      for (const std::uint16_t block : sent.doubted_blocks()) way.doubted_blocks.push_back(block);
    }
    const std::lock_guard writing(writing_);
    const std::lock_guard lock(subnet_);
    UpdateState();
    const std::optional<Routes> routes = ApplyPatch(tables_.routes(), wave.patch());
    if (subnet_.IsLeaving() || stage_ < Stage::kOffered || wave.generation() != generation_ ||
        !routes) {
      return answer.set_stale(true);
    }
    // OpenSM writes every block when it first brings a subnet up, and from blank any order is safe.
    if (!filled_ && IsBlank(tables_.routes())) {
      tables_.Keep(*routes);
      if (!IsBlank(tables_.routes())) subnet_.StartSweep();
      return;
    }
    if (!filled_ && wave.patch().columns().empty() && !wave.patch().has_shape()) return;
    const WriteResult result = tables_.Write(*routes, ways);
    answer.set_blocks(result.blocks);
    answer.set_in_step(result.in_step && stage_ == Stage::kServing);
    answer.set_drifted_blocks(result.drifted_blocks);
    for (const Guid node : result.drifted) answer.add_drifted_switches(Raw(node));
    for (const Guid node : result.failed) answer.add_failed_switches(Raw(node));
    if (!result.failed.empty()) MakePatch(*routes, tables_.routes(), *answer.mutable_undone());
  }

  Subnet& subnet_;

  // Taken first, by whoever waits for switches and so lets go of OpenSM's lock in between.
  std::mutex writing_;

  // Under OpenSM's lock.
  Tables tables_;
  Stage stage_ = Stage::kIdle;
  bool was_master_ = false;
  bool filled_ = false;  // OpenSM has had these routes from FillTables.
  int failed_reads_ = 0;
  std::uint64_t generation_ = 0;
  std::vector<Address> in_use_;
  std::vector<std::string> overrides_;
  std::string last_state_;
  KnownRules rules_;  // At the end of the last sweep. In the middle of one, OpenSM's view has gaps.
  ToDaemon::SweepEnd sweep_end_;

  // Under `mutex_`, which is taken last.
  std::mutex mutex_;
  std::condition_variable_any wake_;
  Wire* wire_ = nullptr;
  std::chrono::milliseconds sweep_hold_{};
  bool trapped_ = false;
  std::uint64_t sweeps_ = 0;
  std::uint64_t released_ = 0;

  std::jthread talker_;
  std::jthread watcher_;
};

}  // namespace

std::unique_ptr<Hooks> MakeHooks(Subnet& subnet) { return std::make_unique<Plugin>(subnet); }

}  // namespace mapperd::opensm
