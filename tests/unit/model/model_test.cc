#include "tools/sim/model/model.h"

#include <endian.h>

#include <cerrno>

#include "gmock/gmock.h"
#include "tools/sim/model/fields.h"

namespace mapperd::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using Verb = ControlRequest::Verb;

constexpr ClientId kManager{1};
constexpr ClientId kProber{2};
// A chain of switches. Each one's GUID is its distance in hops.
constexpr Guid kNear{1};
constexpr Guid kFar{2};

Packet Smp(Guid node, std::uint8_t method, std::uint16_t attribute, std::uint32_t modifier = 0) {
  Packet packet{.to_lid = kPermissiveLid, .mad = {1, kDirectedRouteClass, 1}};
  packet.mad[Packet::kHopCountByte] = Raw(node);
  std::fill_n(&packet.mad[Packet::kPathStart], Raw(node), 1);
  return SmpAlong(packet, method, attribute, modifier);
}

// Stands in for ibsim, which answers at once and forgets what a Set wrote, and for the programs.
class ModelTest : public testing::Test, public Model::Environment {
 protected:
  std::vector<Delivery> Execute(ClientId client, const Packet& packet) override {
    if (packet.management_class() == kSaClass) {
      return {{client == kProber ? kManager : kProber, packet}};
    }
    if (packet.hop_count() > reach_) return {{client, TimedOut(packet)}};
    blocks_written_ += packet.method() == kSetMethod && packet.attribute() == kLftAttribute;
    Packet answer = SmpAlong(packet, kGetMethod | kResponseBit, packet.attribute());
    if (packet.attribute() == kNodeInfoAttribute) {
      WriteField(answer.data(), node_info::kNodeType, node_info::kSwitchType);
      WriteField(answer.data(), node_info::kNodeGuid, packet.hop_count());
    }
    if (packet.attribute() == kPortInfoAttribute) {
      WriteField(answer.data(), port_info::kExtendedSpeedActive, 4);
    }
    return {{client, answer}};
  }
  void Deliver(ClientId /*client*/, const Packet& packet) override { received_.push_back(packet); }

  void Send(Packet packet, ClientId client = kProber, std::chrono::milliseconds timeout = 200ms,
            int retries = 0) {
    if (!packet.IsResponse()) WriteField(packet.mad, Packet::kTransaction, ++transactions_);
    packet.outcome = EncodeSendOptions(
        {client == kManager ? Program::kOpenSm : Program::kDaemon, timeout, retries});
    model_.Send(client, packet, now_);
  }
  // What the programs receive meanwhile.
  std::vector<Packet> Pass(std::chrono::microseconds time) {
    model_.Advance(now_ += time);
    return std::exchange(received_, {});
  }
  Packet Exchange(const Packet& request, ClientId client = kProber) {
    Send(request, client);
    return Pass(1s).at(0);
  }
  ControlReply Obey(const ControlRequest& request) { return model_.Obey(request, now_); }
  void Configure(Guid node, const NodeSettings& settings) {
    Obey({.verb = Verb::kConfigure, .node = node, .settings = settings});
  }
  RequestCounters Counters(Guid node, Program program = Program::kAll) {
    return Obey({.verb = Verb::kRead, .node = node, .program = program}).counters;
  }

  Model model_{*this};
  Model::Instant now_;
  int reach_ = 2;
  int blocks_written_ = 0;
  std::uint32_t transactions_ = 0;
  std::vector<Packet> received_;
};

MATCHER(IsAnswer, "") { return arg.outcome == 0 && arg.IsResponse(); }
MATCHER(IsTimeout, "") { return be32toh(arg.outcome) == ETIMEDOUT; }

TEST(BitFieldTest, AFieldMaySpanBytesAndLeavesItsNeighboursAlone) {
  std::array<std::uint8_t, 3> bytes = {0xff, 0xff, 0xff};
  WriteField(bytes, {6, 12}, 0x5a5);
  EXPECT_THAT(bytes, ElementsAre(0xfd, 0x69, 0x7f));
  EXPECT_EQ(ReadField(bytes, {6, 12}), 0x5a5U);
}

TEST(SendOptionsTest, SurviveEncoding) {
  const SendOptions options{Program::kOpenSm, 60s, 100, true};
  EXPECT_EQ(DecodeSendOptions(EncodeSendOptions(options)), options);
  EXPECT_EQ(DecodeSendOptions(0).program, Program::kInstrument);
  EXPECT_GT(DecodeSendOptions(EncodeSendOptions({.timeout = -1ms})).timeout, 30min);
}

TEST_F(ModelTest, ProgramsShareOneQueueWhichDropsWhenFull) {
  Configure(kNear, {.service_time = 5ms, .queue_length = 2});
  Send(Smp(kNear, kGetMethod, kLftAttribute));
  Send(Smp(kNear, kGetMethod, kLftAttribute));
  Send(Smp(kNear, kSetMethod, kLftAttribute), kManager);
  Send(Smp(kFar, kGetMethod, kLftAttribute));
  EXPECT_THAT(Pass(4ms), ElementsAre(IsAnswer())) << "from the far switch";
  EXPECT_THAT(Pass(1ms), ElementsAre(IsAnswer()));
  EXPECT_THAT(Pass(5ms), ElementsAre(IsAnswer()));
  EXPECT_THAT(Pass(190ms), ElementsAre(IsTimeout()));
  EXPECT_EQ(blocks_written_, 0);
  EXPECT_EQ(Counters(kNear).peak_outstanding, 3U);
  EXPECT_EQ(Counters(kNear, Program::kDaemon).peak_outstanding, 2U);
  EXPECT_EQ(Counters(kNear, Program::kDaemon).drops, 0U);
  EXPECT_EQ(Counters(kNear, Program::kOpenSm).drops, 1U);
  EXPECT_EQ(Counters(Guid{}).requests, 4U);
  EXPECT_EQ(Counters(Guid{}).outstanding, 0U);
}

TEST_F(ModelTest, ALossIsReportedOnlyAfterEveryTryHasTimedOut) {
  Exchange(Smp(kFar, kGetMethod, kNodeInfoAttribute));
  reach_ = 1;
  model_.NoteRecabling();
  Send(Smp(kFar, kGetMethod, kNodeInfoAttribute), kProber, 200ms, 3);
  for (int retry = 0; retry < 3; ++retry) EXPECT_THAT(Pass(200ms), IsEmpty());
  EXPECT_THAT(Pass(199ms), IsEmpty());
  EXPECT_THAT(Pass(1ms), ElementsAre(IsTimeout()));
  EXPECT_EQ(Counters(kFar).retries, 3U);
  EXPECT_EQ(Counters(kFar).timeouts, 1U);
}

TEST_F(ModelTest, AStalledSwitchWritesLateAndItsAnswerIsDropped) {
  Obey({.verb = Verb::kStall, .node = kNear, .value = 500'000});
  Send(Smp(kNear, kSetMethod, kLftAttribute), kManager);
  EXPECT_THAT(Pass(499ms), ElementsAre(IsTimeout()));
  EXPECT_EQ(blocks_written_, 0);
  EXPECT_THAT(Pass(2ms), IsEmpty());
  EXPECT_EQ(blocks_written_, 1);
  EXPECT_EQ(Counters(kNear).late_answers, 1U);
}

TEST_F(ModelTest, TheAnswerToAnEarlierTryEndsTheRequest) {
  Configure(kNear, {.service_time = 250ms});
  Send(Smp(kNear, kGetMethod, kLftAttribute), kManager, 200ms, 1);
  EXPECT_THAT(Pass(250ms), ElementsAre(IsAnswer()));
  EXPECT_THAT(Pass(1s), IsEmpty());
}

TEST_F(ModelTest, ABusyMachineCausesNoTimeout) {
  for (int i = 0; i < kDefaultQueueLength; ++i) Send(Smp(kNear, kGetMethod, kLftAttribute));
  EXPECT_THAT(Pass(1h),
              testing::AllOf(testing::SizeIs(kDefaultQueueLength), testing::Each(IsAnswer())));
}

TEST_F(ModelTest, ASwitchCanDelayOrLoseWhatCrossesIt) {
  Configure(kNear, {.service_time = 20ms, .queues_in_transit = true});
  Send(Smp(kFar, kGetMethod, kLftAttribute));
  EXPECT_THAT(Pass(20ms), IsEmpty());
  EXPECT_THAT(Pass(kDefaultServiceTime), ElementsAre(IsAnswer()));

  Configure(kNear, {.loss_percent = 50});
  for (int i = 0; i < 200; ++i) Exchange(Smp(kFar, kGetMethod, kLftAttribute));
  EXPECT_NEAR(Counters(kFar).timeouts, 100, 30);
}

TEST_F(ModelTest, ABusySwitchDoesNotWrite) {
  Configure(kNear, {.busy_percent = 100});
  const Packet answer = Exchange(Smp(kNear, kSetMethod, kLftAttribute, 7));
  EXPECT_EQ(answer.status(), kBusyStatus);
  EXPECT_EQ(answer.attribute(), kLftAttribute);
  EXPECT_EQ(answer.modifier(), 7U);
  EXPECT_EQ(blocks_written_, 0);
}

TEST_F(ModelTest, AFaultHitsOnlyTheRequestsThatItNames) {
  Obey({.verb = Verb::kAddFault,
        .node = kNear,
        .fault = {.method = Method::kSet,
                  .effect = RequestFault::Effect::kLoseAnswer,
                  .skip = 1,
                  .count = 1}});
  const Packet write = Smp(kNear, kSetMethod, kLftAttribute);
  EXPECT_THAT(Exchange(write), IsAnswer());
  EXPECT_THAT(Exchange(Smp(kNear, kGetMethod, kLftAttribute)), IsAnswer());
  EXPECT_THAT(Exchange(write), IsTimeout());
  EXPECT_THAT(Exchange(write), IsAnswer());
  EXPECT_EQ(Counters(kNear).lft_sets, 3U);
}

TEST_F(ModelTest, APortRemembersASetUntilItIsReset) {
  Packet set = Smp(kNear, kSetMethod, kPortInfoAttribute, 3);
  WriteField(set.data(), port_info::kVlStallCount, 7);
  Exchange(set, kManager);
  const auto stall_count = [&](int port) {
    return ReadField(Exchange(Smp(kNear, kGetMethod, kPortInfoAttribute, port)).data(),
                     port_info::kVlStallCount);
  };
  EXPECT_EQ(stall_count(3), 7U);
  EXPECT_EQ(stall_count(4), 0U);
  Obey({.verb = Verb::kResetPorts, .node = kNear});
  EXPECT_EQ(stall_count(3), 0U);
}

TEST_F(ModelTest, AGetWithTheWrongKeyIsDroppedAndCounted) {
  Obey({.verb = Verb::kSetMKey, .node = kNear, .value = 0x1234});
  Packet get = Smp(kNear, kGetMethod, kPortInfoAttribute);
  EXPECT_THAT(Exchange(get), IsTimeout());
  WriteField(get.mad, Packet::kMKey, 0x1234);
  EXPECT_EQ(ReadField(Exchange(get).data(), port_info::kMKeyViolations), 1U);
  EXPECT_EQ(Counters(kNear).key_violations, 1U);
}

TEST_F(ModelTest, AnLftSetEndsAdaptiveRoutingOrIsRefused) {
  const auto word = [&](Guid node) {
    return ReadField(Exchange(Smp(node, kGetMethod, kAdaptiveRoutingAttribute)).data(), {0, 32});
  };
  Obey({.verb = Verb::kSetAdaptiveRouting, .node = kNear, .value = Raw(AdaptiveRouting::kOn)});
  Obey({.verb = Verb::kSetAdaptiveRouting,
        .node = kFar,
        .value = Raw(AdaptiveRouting::kOnNoFallback)});
  EXPECT_EQ(word(kNear), 1U);
  EXPECT_EQ(Exchange(Smp(kNear, kSetMethod, kLftAttribute)).status(), 0);
  EXPECT_EQ(word(kNear), 0U);
  EXPECT_NE(Exchange(Smp(kFar, kSetMethod, kLftAttribute)).status(), 0);
  EXPECT_EQ(word(kFar), 1U << 24 | 1U);
  EXPECT_EQ(blocks_written_, 1);
}

TEST_F(ModelTest, ExtendedSpeedsCanNeedBit31) {
  Configure(kNear, {.hides_extended_speeds = true});
  const auto speed = [&](std::uint32_t modifier) {
    return ReadField(Exchange(Smp(kNear, kGetMethod, kPortInfoAttribute, modifier)).data(),
                     port_info::kExtendedSpeedActive);
  };
  EXPECT_EQ(speed(1), 0U);
  EXPECT_EQ(speed(1 | port_info::kSmSupportsExtendedSpeeds), 4U);
}

TEST_F(ModelTest, ARequestToAnotherProgramTimesOutAndItsLateAnswerIsDropped) {
  const Packet query{.mad = {1, kSaClass, 2, kGetMethod}};
  const auto respond = [&](Packet request) {
    request.mad[3] |= kResponseBit;
    Send(request, kManager, 0ms);
  };
  Send(query);
  respond(Pass(1ms).at(0));
  EXPECT_THAT(Pass(1s), ElementsAre(IsAnswer()));

  Send(query);
  const std::vector<Packet> late = Pass(1s);
  ASSERT_THAT(late, ElementsAre(testing::_, IsTimeout()));
  respond(late[0]);
  EXPECT_THAT(Pass(1s), IsEmpty());
}

TEST_F(ModelTest, AProgramThatEndsLeavesNothingOutstanding) {
  Send(Smp(kNear, kGetMethod, kLftAttribute));
  model_.Detach(kProber);
  EXPECT_EQ(model_.NextEvent(), std::nullopt);
  EXPECT_EQ(Counters(kNear).outstanding, 0U);
}

}  // namespace
}  // namespace mapperd::test
