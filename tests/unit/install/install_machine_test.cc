// InstallMachine, with this test in the place of the shell and the plug-ins.
#include "core/install/install_machine.h"

#include "core/fabric/generate.h"
#include "core/fabric/pruning.h"
#include "gmock/gmock.h"
#include "tools/sim/faults.h"

namespace mapperd::install {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

constexpr PluginId kMasterPlugin{1};

class InstallMachineTest : public testing::Test {
 protected:
  InstallMachineTest() {
    Connect(first_->routing.routes);
    Install(first_);
    ConfirmAll();
    effects_.clear();
  }

  Guid Named(std::string_view name) const { return test::NodeCalled(whole_, name).guid; }
  MapPtr WithoutUplinks(std::initializer_list<std::string_view> leaves) const {
    std::vector<PortId> cables;
    for (const std::string_view leaf : leaves) cables.push_back({Named(leaf), PortNum{6}});
    return std::make_shared<const Map>(test::Repaired(*first_, WithoutLinks(whole_, cables)));
  }

  void Handle(Event event) {
    for (Effect& effect : machine_.Step(std::move(event), now_)) {
      if (const auto* wave = std::get_if<WriteWave>(&effect)) wave_ = *wave;
      if (const auto* status = std::get_if<ShowStatus>(&effect)) problems_ = status->problems;
      effects_.push_back(std::move(effect));
    }
    if (machine_.state() != State::kPlanning) return;
    const PlanInputs inputs = std::get<MakePlan>(effects_.back()).inputs;
    Handle(
        Planned{rejection_.ok() ? PlanInstall(verifier_, inputs) : Plan{.rejection = rejection_}});
  }
  void Deliver(Event event) {
    Handle(std::move(event));
    Handle(Tick{});
  }
  // Returns how long the machine slept.
  Instant::duration SleepUntilTick() {
    const Instant before = std::exchange(now_, std::max(now_, machine_.next_tick()));
    Handle(Tick{});
    return now_ - before;
  }

  void Connect(const Routes& routes) {
    master_.snapshot = std::make_shared<const LftSnapshot>(LftSnapshot{++snapshots_, routes});
    Deliver(PluginsChanged{{master_}});
  }
  void Install(MapPtr map) { Deliver(InstallRequested{{.map = std::move(map)}, snapshots_}); }

  // Answers the wave that is being written. The switches `failing` confirm nothing.
  void Answer(const std::vector<Guid>& failing = {}) {
    const WriteWave wave = std::exchange(wave_, std::nullopt).value();
    std::vector<Guid> failed;
    std::ranges::copy_if(failing, std::back_inserter(failed),
                         [&](Guid node) { return wave.paths.contains(node); });
    std::vector<Write> undone = Difference(wave.to, Align(wave.from->routes, wave.map->fabric));
    std::erase_if(undone, [&](const Write& write) {
      return std::ranges::count(failed, wave.to.switches[write.row]) == 0;
    });
    master_.snapshot =
        std::make_shared<const LftSnapshot>(LftSnapshot{snapshots_, Apply(wave.to, undone)});
    Handle(WaveWritten{
        .wave = wave.id, .held = master_.snapshot, .failed = failed, .in_sync = failed.empty()});
  }
  void ConfirmAll(const std::vector<Guid>& failing = {}) {
    while (wave_) Answer(failing);
  }

  template <typename Wanted>
  std::vector<Wanted> Emitted() const {
    std::vector<Wanted> found;
    for (const Effect& effect : effects_) {
      if constexpr (std::is_constructible_v<PluginCommand, Wanted>) {
        const auto* command = std::get_if<PluginCommand>(&effect);
        if (const auto* one = std::get_if<Wanted>(command)) found.push_back(*one);
      } else if (const auto* one = std::get_if<Wanted>(&effect)) {
        found.push_back(*one);
      }
    }
    return found;
  }

  std::set<Guid> SwitchesDifferingFrom(const Map& map) const {
    std::set<Guid> switches;
    for (const Write& write : Difference(master_.snapshot->routes, map.routing.routes)) {
      switches.insert(map.fabric.switches()[write.row]);
    }
    return switches;
  }

  const Fabric whole_ = FatTree2(8);  // Hosts are on ports 1 to 4 of a leaf, and spines on 5 to 8.
  const MapPtr first_ = std::make_shared<const Map>(test::RoutedMap(whole_));
  const MapPtr repaired_ = WithoutUplinks({"leaf002"});
  Instant now_ = Instant() + 1h;
  Verifier verifier_;
  InstallMachine machine_{"/run/mapperd/opensm.sock", now_};
  PluginState master_{
      .id = kMasterPlugin, .port = whole_.end_ports().back().guid, .is_master = true};
  std::uint64_t snapshots_ = 0;
  absl::Status rejection_;
  std::optional<WriteWave> wave_;
  std::vector<Effect> effects_;
  std::vector<Problem> problems_;
};

TEST_F(InstallMachineTest, ARepairIsWrittenBeforeTheSweepIsReleased) {
  Handle(ReleaseRequested{7});
  Install(repaired_);
  EXPECT_EQ(machine_.state(), State::kWriting);
  EXPECT_THAT(Emitted<ReleaseSweep>(), IsEmpty());

  now_ += 3ms;
  ConfirmAll();
  EXPECT_EQ(machine_.state(), State::kInstalled);
  EXPECT_EQ(master_.snapshot->routes, repaired_->routing.routes);
  EXPECT_TRUE(Emitted<WriteWave>().back().is_last);
  EXPECT_THAT(Emitted<ReleaseSweep>(), ElementsAre(Field(&ReleaseSweep::sweep, 7U)));
  const InstallRequest ended = Emitted<AttemptEnded>().at(0).request;
  EXPECT_TRUE(ended.installed);
  EXPECT_EQ(ended.record.install_state, InstallState::kInstalled);
  EXPECT_EQ(ended.record.steps.back(), (EpochRecord::Step{StepKind::kInstall, 3ms}));
  EXPECT_EQ(machine_.next_tick(), tree::kNoTime);
}

TEST_F(InstallMachineTest, ALostWriteIsRepeatedAtOnceByAnotherRouteAndBlamesNobody) {
  const Guid leaf = Named("leaf003");
  Install(repaired_);
  const WriteWave lost = *wave_;
  Answer({leaf});
  EXPECT_EQ(machine_.state(), State::kRewriting);
  EXPECT_NE(wave_->paths.at(leaf), lost.paths.at(leaf));
  EXPECT_EQ(wave_->to, lost.to);
  EXPECT_FALSE(wave_->is_last);
  EXPECT_THAT(Emitted<ProbeSwitches>().at(0).switches, ElementsAre(leaf));

  ConfirmAll();
  EXPECT_EQ(machine_.state(), State::kInstalled);
  EXPECT_THAT(Emitted<ShowStatus>(), IsEmpty());
}

TEST_F(InstallMachineTest, ASwitchThatKeepsFailingIsTriedForEverWithAGrowingDelay) {
  const Guid leaf = Named("leaf003");
  Install(repaired_);
  ConfirmAll({leaf});
  EXPECT_THAT(problems_, IsEmpty()) << "OpenSM may be about to discover the switch";
  EXPECT_FALSE(Emitted<AttemptEnded>().back().request.installed);

  std::vector<Instant::duration> delays;
  for (int retry = 0; retry < 12; ++retry) {
    delays.push_back(SleepUntilTick());
    ASSERT_TRUE(wave_ && wave_->paths.contains(leaf));
    ConfirmAll({leaf});
  }
  ASSERT_THAT(problems_, ElementsAre(Field(&Problem::kind, ProblemKind::kNotInstalled)));
  EXPECT_THAT(problems_[0].subjects, ElementsAre(SubjectOf(whole_, leaf)));
  EXPECT_TRUE(std::ranges::is_sorted(delays));
  EXPECT_EQ(delays.front(), kShortestRetry);
  EXPECT_EQ(delays.back(), kLongestRetry);

  SleepUntilTick();
  ConfirmAll();
  EXPECT_EQ(machine_.state(), State::kInstalled);
  EXPECT_THAT(problems_, IsEmpty());
}

TEST_F(InstallMachineTest, ALaterRepairDoesNotWaitForASwitchThatKeepsFailing) {
  const Guid leaf = Named("leaf003");
  Install(repaired_);
  ConfirmAll({leaf});
  now_ += 1s;  // A retry is due too.
  effects_.clear();

  const MapPtr second = WithoutUplinks({"leaf002", "leaf005"});
  Install(second);
  ConfirmAll({leaf});
  EXPECT_THAT(SwitchesDifferingFrom(*second), ElementsAre(leaf));
  for (const WriteWave& wave : Emitted<WriteWave>()) {
    EXPECT_FALSE(wave.paths.contains(leaf));
    EXPECT_FALSE(wave.is_last);
  }

  EXPECT_EQ(SleepUntilTick(), 0s);
  ConfirmAll();
  EXPECT_EQ(master_.snapshot->routes, second->routing.routes);
}

TEST_F(InstallMachineTest, ARejectedPlanIsShownAndPlannedAgain) {
  rejection_ = absl::InternalError("the verifier rejects the planned order of writes");
  Install(repaired_);
  EXPECT_FALSE(wave_);
  EXPECT_THAT(problems_, ElementsAre(Field(&Problem::kind, ProblemKind::kNotInstalled)));
  EXPECT_EQ(SleepUntilTick(), kShortestRetry);
  EXPECT_EQ(Emitted<MakePlan>().size(), 2U);

  rejection_ = absl::OkStatus();
  EXPECT_EQ(SleepUntilTick(), 2 * kShortestRetry);
  ConfirmAll();
  EXPECT_EQ(machine_.state(), State::kInstalled);
  EXPECT_THAT(problems_, IsEmpty());
}

TEST_F(InstallMachineTest, AfterALostPluginTheRepairGoesOnFromTheNextSnapshot) {
  Install(repaired_);
  const WaveId abandoned = std::exchange(wave_, std::nullopt)->id;
  Deliver(PluginsChanged{});
  EXPECT_EQ(machine_.state(), State::kWaiting);
  EXPECT_FALSE(Emitted<LocalMasterChanged>().at(0).is_present);

  master_.id = PluginId{2};
  Connect(first_->routing.routes);
  EXPECT_EQ(Emitted<OfferSnapshot>().at(0).snapshot, master_.snapshot);
  EXPECT_FALSE(wave_) << "the coordinator has not compared the map with the snapshot";

  Install(repaired_);
  Handle(WaveLost{abandoned});
  ConfirmAll();
  EXPECT_EQ(machine_.state(), State::kInstalled);
  EXPECT_EQ(master_.snapshot->routes, repaired_->routing.routes);
}

TEST_F(InstallMachineTest, ASwitchThatANewMasterCannotReadIsNotTakenForBlank) {
  const Guid spine = Named("spine002");
  std::vector<Write> blanks = Difference(first_->routing.routes, Align({}, whole_));
  std::erase_if(blanks, [&](const Write& write) { return write.row != whole_.RowOf(spine); });
  Routes read = Apply(first_->routing.routes, blanks);
  read.unread = {spine};
  Connect(read);
  Install(repaired_);
  ConfirmAll({spine});
  const PlanInputs inputs = Emitted<MakePlan>().at(0).inputs;
  EXPECT_EQ(Apply(inputs.from, inputs.guesses), first_->routing.routes);
  for (const WriteWave& wave : Emitted<WriteWave>()) {
    EXPECT_EQ(std::ranges::count(Difference(read, wave.to), whole_.RowOf(spine), &Write::row), 0)
        << "a guess must never be written";
  }
  EXPECT_THAT(SwitchesDifferingFrom(*repaired_), testing::Contains(spine));

  SleepUntilTick();
  ConfirmAll();
  EXPECT_EQ(master_.snapshot->routes, repaired_->routing.routes);
}

TEST_F(InstallMachineTest, AWaveWithNoAnswerIsShownAndThenAbandoned) {
  Install(repaired_);
  EXPECT_EQ(SleepUntilTick(), kSlowWave);
  EXPECT_THAT(problems_, ElementsAre(Field(&Problem::kind, ProblemKind::kNotInstalled)));
  EXPECT_EQ(SleepUntilTick(), kStuckWave);
  EXPECT_THAT(Emitted<HangUp>(), ElementsAre(Field(&HangUp::plugin, kMasterPlugin)));
  EXPECT_EQ(machine_.state(), State::kWaiting);
}

TEST_F(InstallMachineTest, ANewerMapWaitsForTheWaveThatIsBeingWritten) {
  Install(repaired_);
  const MapPtr second = WithoutUplinks({"leaf002", "leaf005"});
  Install(second);
  EXPECT_EQ(Emitted<WriteWave>().size(), 1U);

  Answer({Named("leaf003")});
  EXPECT_EQ(Emitted<Superseded>().at(0).request.map, repaired_);
  EXPECT_EQ(SleepUntilTick(), 0s);
  ConfirmAll();
  EXPECT_EQ(master_.snapshot->routes, second->routing.routes);
}

TEST_F(InstallMachineTest, AnOutdatedWaveIsRepeatedSoonWithNoProblem) {
  Install(repaired_);
  const WriteWave refused = *std::exchange(wave_, std::nullopt);
  Handle(WaveOutdated{refused.id, {Named("leaf001")}});
  EXPECT_THAT(Emitted<ProbeSwitches>().at(0).switches, ElementsAre(Named("leaf001")));
  EXPECT_THAT(problems_, IsEmpty());
  EXPECT_EQ(SleepUntilTick(), kShortestRetry);
  EXPECT_EQ(wave_.value().paths, refused.paths);
}

TEST_F(InstallMachineTest, TheOpenSmOfAnotherSubnetIsAProblemAndIsRefusedOnce) {
  PluginState other{.id = PluginId{2}, .port = Guid{0xabc1}, .is_master = true};
  other.snapshot = std::make_shared<const LftSnapshot>(LftSnapshot{9, {.switches = {Guid{0xabc}}}});
  const auto report_and_settle = [&] {
    Deliver(PluginsChanged{{master_, other}});
    ConfirmAll();
  };
  report_and_settle();
  EXPECT_THAT(problems_, IsEmpty()) << "the map may be about to gain that port";

  EXPECT_EQ(SleepUntilTick(), kGrace);
  ConfirmAll();
  report_and_settle();
  EXPECT_THAT(problems_, ElementsAre(Field(&Problem::kind, ProblemKind::kSubnetWithoutDaemon)));
  EXPECT_THAT(Emitted<RefuseHandover>(), ElementsAre(Field(&RefuseHandover::plugin, other.id)));
  EXPECT_EQ(machine_.state(), State::kInstalled);

  other.fault = absl::FailedPreconditionError("OpenSM routes with another engine");
  report_and_settle();
  EXPECT_THAT(problems_, IsEmpty());
}

}  // namespace
}  // namespace mapperd::install
