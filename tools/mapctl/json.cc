#include "tools/mapctl/json.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>

#include <memory>

#include "absl/time/time.h"
#include "core/fabric/fabric.h"
#include "core/util/printable.h"

namespace mapperd::mapctl {
namespace {

namespace pb = google::protobuf;

struct Filler {
  void operator()(std::monostate) const { out.set_null_value(pb::NULL_VALUE); }
  void operator()(bool truth) const { out.set_bool_value(truth); }
  void operator()(double number) const { out.set_number_value(number); }
  void operator()(const std::string& text) const { out.set_string_value(Printable(text)); }
  void operator()(const Json::Array& items) const {
    pb::ListValue& list = *out.mutable_list_value();
    for (const Json& item : items) std::visit(Filler{*list.add_values()}, item.value);
  }
  void operator()(const Json::Object& members) const {
    auto& fields = *out.mutable_struct_value()->mutable_fields();
    for (const auto& [key, member] : members) std::visit(Filler{fields[key]}, member.value);
  }

  pb::Value& out;
};

// The printer keeps the order of the bytes, in which a map's keys are otherwise shuffled.
std::string SerializeSorted(const pb::Value& value) {
  std::string bytes;
  {
    pb::io::StringOutputStream stream(&bytes);
    pb::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    value.SerializeToCodedStream(&coded);
  }
  return bytes;
}

}  // namespace

Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json::~Json() = default;

Json& Json::operator=(Json other) noexcept {
  value = std::move(other.value);
  return *this;
}

Json::Json(Time time) {
  if (time == Time{}) return;
  value = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(time), absl::UTCTimeZone());
}

std::string ToString(const Json& json) {
  pb::Arena arena;
  auto& value = *pb::Arena::CreateMessage<pb::Value>(&arena);
  std::visit(Filler{value}, json.value);
  const std::unique_ptr<pb::util::TypeResolver> types(pb::util::NewTypeResolverForDescriptorPool(
      "type.googleapis.com", pb::DescriptorPool::generated_pool()));
  std::string text;
  GOOGLE_CHECK_OK(pb::util::BinaryToJsonString(
      types.get(), "type.googleapis.com/google.protobuf.Value", SerializeSorted(value), &text));
  return text;
}

}  // namespace mapperd::mapctl
