// The OpenSM plug-in: the hooks that OpenSM calls, and the thread that talks to the daemon.
// OnTrap is where a link's trap enters mapperd in route mode.

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/base/mutex.h"
#include "common/base/run_dir.h"
#include "common/codec/report_codec.h"
#include "fmt/core.h"
#include "mapperd/opensm/protocol/plugin_connection.h"
#include "mapperd/opensm/subnet.h"
#include "mapperd/opensm/tables.h"
#include "proto/opensm.pb.h"

namespace mapperd::opensm {
namespace {

using namespace std::chrono_literals;

// How often to try to reach the daemon, and to look for an SM handover, for which OpenSM has no
// event.
constexpr auto kPollInterval = 100ms;

// After this many sweeps fail to read the LFTs, unread blocks count as blank. One hung switch must
// not keep the whole subnet down.
constexpr int kMaxFailedReads = 2;

class Plugin final : public Hooks {
 public:
  explicit Plugin(Subnet& subnet) : subnet_(subnet), tables_(subnet) {}

  ~Plugin() override {
    connection_thread_.request_stop();
    watcher_.request_stop();
    const MutexLock lock(mutex_);
    if (connection_) connection_->HangUp();
  }

  void OnTrap(Guid port) override {
    ToDaemon message;
    message.set_trap(Raw(port));
    const MutexLock lock(mutex_);
    trapped_ = true;
    if (connection_) connection_->Send(message);
  }

  // After a trap, holds the sweep until the daemon has repaired the routes. Otherwise the repair's
  // SMPs would queue behind the sweep's.
  void OnSweepStart() override {
    {
      // OpenSM starts the sweep before it reports the trap, but does both under its lock. Taking
      // that lock therefore waits until OnTrap has run.
      const std::lock_guard lock(subnet_);
      // OpenSM has set up its port and its routing engines only by the first sweep.
      if (!connection_thread_.joinable()) StartThreads();
      UpdateState();
      if (stage_ == Stage::kIdle) return;
    }
    const MutexLock lock(mutex_);
    if (!connection_) return;
    const bool waiting = std::exchange(trapped_, false);
    ToDaemon message;
    message.mutable_sweep_start()->set_number(++sweeps_);
    message.mutable_sweep_start()->set_waiting(waiting);
    connection_->Send(message);
    if (!waiting) return;
    wake_.wait_for(mutex_, sweep_hold_, [&] {
      mutex_.AssumeHeld();
      return !connection_ || released_ >= sweeps_;
    });
  }

  void OnDiscovered() override {
    const MutexLock writing(writing_);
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
    // A host's reboot changes no LFT or hop table. Skipping the engine frees OpenSM's lock sooner.
    if (stage_ == Stage::kServing && subnet_.AreHopsCurrent() && tables_.CanStayUnchanged()) return;
    subnet_.RequireEngine();
    if (stage_ != Stage::kServing) subnet_.Reserve(in_use_);
    // A new master reads the switches' LFTs, since another SM may have been master meanwhile. They
    // are also read when the sweep finds a new switch with Active links, whose LFT is in use.
    if (stage_ != Stage::kIdle && !meets_live_switch) return;
    if (!tables_.ReadSwitches(/*accept_gaps=*/failed_reads_ == kMaxFailedReads)) {
      ++failed_reads_;
      stage_ = Stage::kIdle;  // FillTables now fails, and waves are refused.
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
    const MutexLock writing(writing_);
    const std::lock_guard lock(subnet_);
    if (stage_ == Stage::kIdle) return;
    sweep_end_.set_blocks(sweep_end_.blocks() + tables_.FinishSweep());
    Offer();
  }

  void OnSweepEnd() override {
    const std::lock_guard lock(subnet_);
    if (stage_ == Stage::kIdle) return;
    stage_ = Stage::kServing;
    const OptionalPathRules rules{std::make_shared<const PathRules>(subnet_.Rules())};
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
    kRead,     // The plug-in has read the switches' LFTs.
    kOffered,  // The daemon has been sent that snapshot, and may send waves.
    kServing,  // A sweep has brought the subnet up on these routes.
  };

  void StartThreads() {
    connection_thread_ = std::jthread([this](const std::stop_token& stop) { StayConnected(stop); });
    watcher_ = std::jthread([this](const std::stop_token& stop) {
      // OpenSM's lock is taken only after a change, since the SA's queries need it too.
      while (Pause(stop)) {
        if (subnet_.IsMaster() != was_master_) OnStateChange();
      }
    });
  }

  bool Pause(const std::stop_token& stop) {
    const MutexLock lock(mutex_);
    wake_.wait_for(mutex_, stop, kPollInterval, [] { return false; });
    return !stop.stop_requested();
  }

  void Send(const ToDaemon& message) {
    const MutexLock lock(mutex_);
    if (connection_) connection_->Send(message);
  }

  // UpdateState, Offer, SendSnapshot, SendRules and SendSweepEnd need OpenSM's lock.
  void UpdateState() {
    if (subnet_.IsExiting()) return;
    // Between OnDiscovered and its first routing, a new master may still be in the DISCOVERING
    // state.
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
    SendSnapshot();
  }

  void SendSnapshot() {
    if (stage_ < Stage::kOffered) return;
    ToDaemon message;
    message.mutable_snapshot()->set_generation(generation_);
    MakePatch({}, tables_.routes(), *message.mutable_snapshot()->mutable_routes());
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

  void StayConnected(const std::stop_token& stop) {
    const std::filesystem::path path = RunDir() / kPluginSocket;
    bool has_warned = false;
    do {
      if (Descriptor socket = Connect(path)) has_warned &= !Serve(std::move(socket), stop);
      if (stop.stop_requested() || std::exchange(has_warned, true)) continue;
      subnet_.Warn(fmt::format(
          "no daemon in route mode answers on {}: the tables stay as they are, and repairs have "
          "stopped until one does",
          path.string()));
    } while (Pause(stop));
  }

  // Handles one connection until it ends. Returns whether the daemon spoke our protocol version.
  bool Serve(Descriptor socket, const std::stop_token& stop) {
    PluginConnection connection(std::move(socket));
    {
      const std::lock_guard subnet_lock(subnet_);
      SetConnection(&connection);
      last_state_.clear();
      UpdateState();
      SendSnapshot();
      SendRules();
    }
    bool has_hello = false;
    for (ToPlugin message; !stop.stop_requested() && connection.Receive(message);) {
      if (message.has_hello() && message.hello().protocol() == kProtocol) {
        has_hello = true;
        subnet_.Log("connected to the daemon");
      }
      if (has_hello) Handle(message);
    }
    SetConnection(nullptr);
    return has_hello;
  }

  void SetConnection(PluginConnection* connection) {
    const MutexLock lock(mutex_);
    connection_ = connection;
    sweep_hold_ = {};  // No sweep is held until the daemon has sent its Hello.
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
      if (!subnet_.IsExiting()) subnet_.StartSweep();
    } else {
      const MutexLock lock(mutex_);
      if (message.has_hello()) sweep_hold_ = message.hello().sweep_hold_ms() * 1ms;
      released_ = std::max(released_, message.proceed());
      wake_.notify_all();
    }
  }

  void WriteWave(const ToPlugin::Wave& wave, ToDaemon::Written& answer) {
    SwitchPaths paths;
    for (const ToPlugin::SwitchPath& sent : wave.paths()) {
      SwitchPath& path = paths[Guid{sent.node()}];
      for (const char port : sent.directed_route())
        path.route.push_back(static_cast<PortNum>(port));
      path.is_live = sent.is_live();
      for (const std::uint16_t block : sent.suspect_blocks()) path.suspect_blocks.push_back(block);
    }
    const MutexLock writing(writing_);
    const std::lock_guard lock(subnet_);
    UpdateState();
    const std::optional<Routes> routes = ApplyPatch(tables_.routes(), wave.patch());
    if (subnet_.IsExiting() || stage_ < Stage::kOffered || wave.generation() != generation_ ||
        !routes) {
      return answer.set_stale(true);
    }
    // OpenSM writes every block when it first brings a subnet up. On blank LFTs, any order of
    // writes is safe.
    if (!filled_ && IsBlank(tables_.routes())) {
      tables_.Keep(*routes);
      if (!IsBlank(tables_.routes())) subnet_.StartSweep();
      return;
    }
    if (!filled_ && wave.patch().columns().empty() && !wave.patch().has_shape()) return;
    const WriteResult result = tables_.Write(*routes, paths);
    answer.set_blocks(result.blocks);
    answer.set_in_sync(result.in_sync && stage_ == Stage::kServing);
    answer.set_drifted_blocks(result.drifted_blocks);
    for (const Guid node : result.drifted) answer.add_drifted_switches(Raw(node));
    for (const Guid node : result.failed) answer.add_failed_switches(Raw(node));
    if (!result.failed.empty()) MakePatch(*routes, tables_.routes(), *answer.mutable_undone());
  }

  Subnet& subnet_;

  // The lock order is writing_, OpenSM's lock, mutex_.
  // Held while waiting for the switches' answers, during which OpenSM's lock is released.
  Mutex writing_ ABSL_ACQUIRED_BEFORE(mutex_);

  // Under OpenSM's lock.
  Tables tables_;
  Stage stage_ = Stage::kIdle;
  std::atomic<bool> was_master_ = false;  // The watcher reads it without the lock.
  bool filled_ = false;                   // OpenSM has had these routes from FillTables.
  int failed_reads_ = 0;
  std::uint64_t generation_ = 0;
  std::vector<Address> in_use_;
  std::vector<std::string> overrides_;
  std::string last_state_;
  OptionalPathRules
      rules_;  // As of the last sweep's end. During a sweep, OpenSM's data is incomplete.
  ToDaemon::SweepEnd sweep_end_;

  Mutex mutex_;
  std::condition_variable_any wake_;
  PluginConnection* connection_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::chrono::milliseconds sweep_hold_ ABSL_GUARDED_BY(mutex_){};
  bool trapped_ ABSL_GUARDED_BY(mutex_) = false;
  std::uint64_t sweeps_ ABSL_GUARDED_BY(mutex_) = 0;
  std::uint64_t released_ ABSL_GUARDED_BY(mutex_) = 0;

  std::jthread connection_thread_;
  std::jthread watcher_;
};

}  // namespace

std::unique_ptr<Hooks> MakeHooks(Subnet& subnet) { return std::make_unique<Plugin>(subnet); }

}  // namespace mapperd::opensm
