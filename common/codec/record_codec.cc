// Epoch records as messages and as bytes. codec.h declares these functions.
#include <algorithm>

#include "common/codec/codec.h"
#include "common/codec/envelope.h"
#include "common/codec/node_codec.h"
#include "core/util/printable.h"
#include "core/util/status_macros.h"
#include "proto/map.pb.h"

namespace mapperd {
namespace {

EpochRecord::Step DecodeStep(const v1::EpochRecord::Step& message) {
  const auto known = std::ranges::find(kStepNames, message.name());
  return {.kind = static_cast<StepKind>(known - kStepNames.begin()),
          .took = std::chrono::microseconds{message.took_us()},
          .unknown_name = known == kStepNames.end() ? Printable(message.name()) : ""};
}
static_assert(kStepNames.size() == static_cast<std::size_t>(StepKind::kUnknown));

// The format has no field for the install state. Every release reads it from these two steps.
InstallState InstallStateOf(const std::vector<EpochRecord::Step>& steps) {
  const auto has = [&](StepKind kind) {
    return std::ranges::count(steps, kind, &EpochRecord::Step::kind) > 0;
  };
  if (has(StepKind::kInstall)) return InstallState::kInstalled;
  return has(StepKind::kActivate) ? InstallState::kActivated : InstallState::kCommitted;
}

}  // namespace

void ToProto(const EpochRecord& record, v1::EpochRecord* message) {
  message->Clear();
  message->set_epoch(Raw(record.epoch));
  message->set_at_ms(codec::ToMs(record.at));
  message->set_cause(Printable(record.cause));
  message->mutable_routes()->set_broken(record.routes.broken);
  message->mutable_routes()->set_moved(record.routes.moved);
  message->mutable_routes()->set_excess(record.routes.excess);
  message->set_paused(record.paused);
  message->set_waves(record.waves);
  message->set_blocks(record.blocks);
  for (const EpochRecord::Step& step : record.steps) {
    v1::EpochRecord::Step& added = *message->add_steps();
    added.set_name(Printable(step.name()));
    added.set_took_us(step.took.count());
  }
  message->set_asked(record.asked);
  message->set_acknowledged(record.acknowledged);
  for (const std::string& name : record.silent) message->add_silent(Printable(name));
  for (const std::string& text : record.objections) message->add_objections(Printable(text));
}

EpochRecord FromProto(const v1::EpochRecord& message) {
  const v1::Disturbance& routes = message.routes();
  EpochRecord record{.epoch = Epoch{message.epoch()},
                     .at = codec::FromMs(message.at_ms()),
                     .cause = Printable(message.cause()),
                     .routes = {routes.broken(), routes.moved(), routes.excess()},
                     .paused = message.paused(),
                     .waves = message.waves(),
                     .blocks = message.blocks(),
                     .asked = message.asked(),
                     .acknowledged = message.acknowledged()};
  for (const std::string& name : message.silent()) record.silent.push_back(Printable(name));
  for (const std::string& text : message.objections()) record.objections.push_back(Printable(text));
  for (const auto& step : message.steps()) record.steps.push_back(DecodeStep(step));
  record.install_state = InstallStateOf(record.steps);
  return record;
}

std::string EncodeRecord(const EpochRecord& record) {
  v1::EpochRecord message;
  ToProto(record, &message);
  if (InstallStateOf(record.steps) < record.install_state) {
    const bool is_installed = record.install_state == InstallState::kInstalled;
    message.add_steps()->set_name(
        EpochRecord::Step{is_installed ? StepKind::kInstall : StepKind::kActivate}.name());
  }
  std::string body;
  codec::Append(message, body);
  return codec::WrapInEnvelope(codec::Content::kRecord, body);
}

absl::StatusOr<EpochRecord> DecodeRecord(std::string_view bytes) {
  ASSIGN_OR_RETURN(auto reader, codec::MessageReader::Open(codec::Content::kRecord, bytes));
  v1::EpochRecord message;
  RETURN_IF_ERROR(reader.Next(message));
  return FromProto(message);
}

}  // namespace mapperd
