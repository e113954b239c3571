#include "common/codec/codec.h"
#include "common/codec/envelope.h"
#include "common/codec/node_codec.h"
#include "core/util/printable.h"
#include "proto/map.pb.h"

namespace mapperd {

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
    added.set_name(Printable(step.name));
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
  for (const v1::EpochRecord::Step& step : message.steps()) {
    record.steps.push_back({Printable(step.name()), std::chrono::microseconds{step.took_us()}});
  }
  return record;
}

std::string EncodeRecord(const EpochRecord& record) {
  v1::EpochRecord message;
  ToProto(record, &message);
  std::string body;
  codec::Append(message, body);
  return codec::Seal(codec::Content::kRecord, body);
}

absl::StatusOr<EpochRecord> DecodeRecord(std::string_view bytes) {
  auto reader = codec::MessageReader::Open(codec::Content::kRecord, bytes);
  if (!reader.ok()) return reader.status();
  v1::EpochRecord message;
  if (absl::Status read = reader->Next(message); !read.ok()) return read;
  return FromProto(message);
}

}  // namespace mapperd
