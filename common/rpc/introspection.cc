#include "common/rpc/introspection.h"

#include <google/protobuf/descriptor.pb.h>

#include "proto/health.pb.h"
#include "proto/reflection.pb.h"

namespace mapperd {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using Health = grpc::health::v1::HealthCheckResponse;
using Question = grpc::reflection::v1alpha::ServerReflectionRequest;
using Answer = grpc::reflection::v1alpha::ServerReflectionResponse;

std::string Encode(Health::ServingStatus status) {
  Health health;
  health.set_status(status);
  return health.SerializeAsString();
}

Job AtOnce(Reply reply) {
  return {Job::Lane::kAtOnce, [reply = std::move(reply)] { return reply; }};
}

// Adds `file` and all that it imports.
void AddFile(const FileDescriptor* file, std::set<const FileDescriptor*>& added, Answer& answer) {
  if (!added.insert(file).second) return;
  google::protobuf::FileDescriptorProto description;
  file->CopyTo(&description);
  answer.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file->dependency_count(); ++i) AddFile(file->dependency(i), added, answer);
}

Answer AnswerTo(const Question& question, const std::set<std::string>& services) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  Answer answer;
  answer.set_valid_host(question.host());
  *answer.mutable_original_request() = question;
  const FileDescriptor* file = nullptr;
  if (question.has_file_by_filename()) file = pool.FindFileByName(question.file_by_filename());
  if (question.has_file_containing_symbol()) {
    file = pool.FindFileContainingSymbol(question.file_containing_symbol());
  }
  if (file != nullptr) {
    std::set<const FileDescriptor*> added;
    AddFile(file, added, answer);
  } else if (question.has_list_services()) {
    for (const std::string& name : services) {
      answer.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (question.has_all_extension_numbers_of_type()) {
    answer.mutable_all_extension_numbers_response()->set_base_type_name(
        question.all_extension_numbers_of_type());
  } else {
    answer.mutable_error_response()->set_error_code(static_cast<int>(absl::StatusCode::kNotFound));
    answer.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  return answer;
}

}  // namespace

Introspection::Introspection(const std::vector<std::vector<Method>>& services)
    : services_{"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"} {
  for (const std::vector<Method>& methods : services) {
    const std::string& path = methods.front().path;
    services_.insert(path.substr(1, path.rfind('/') - 1));
  }
  health_.Add(Encode(Health::NOT_SERVING));
  unknown_.Add(Encode(Health::SERVICE_UNKNOWN));
}

std::vector<Method> Introspection::Methods() const {
  const auto reflect = std::bind_front(&Introspection::Reflect, this);
  return {
      {"/grpc.health.v1.Health/Check", std::bind_front(&Introspection::AskHealth, this, false)},
      {"/grpc.health.v1.Health/Watch", std::bind_front(&Introspection::AskHealth, this, true)},
      {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", reflect, true},
      {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", reflect, true},
  };
}

void Introspection::SetServing() { health_.Add(Encode(Health::SERVING)); }

absl::StatusOr<Job> Introspection::AskHealth(bool watch, const std::string& bytes) const {
  grpc::health::v1::HealthCheckRequest request;
  if (!request.ParseFromString(bytes))
    return absl::InvalidArgumentError("the request is malformed");
  const bool known = request.service().empty() || services_.contains(request.service());
  if (watch) return Job{.lane = Job::Lane::kWatch, .feed = known ? &health_ : &unknown_};
  if (!known) return absl::NotFoundError("there is no such service");
  std::uint64_t newest = health_.Newest();
  return AtOnce(health_.Take(newest));
}

absl::StatusOr<Job> Introspection::Reflect(const std::string& bytes) const {
  // The answer repeats the question, and is kept until the client reads it.
  constexpr std::size_t kMostBytes = 1024;
  Question question;
  if (bytes.size() > kMostBytes || !question.ParseFromString(bytes)) {
    return absl::InvalidArgumentError("the request is malformed, or longer than 1,024 bytes");
  }
  return AtOnce(std::make_shared<std::vector<std::string>>(
      1, AnswerTo(question, services_).SerializeAsString()));
}

}  // namespace mapperd
