#include "common/rpc/introspection.h"

#include <google/protobuf/descriptor.pb.h>

#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"

namespace mapperd {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using HealthResponse = grpc::health::v1::HealthCheckResponse;
using Request = grpc::reflection::v1alpha::ServerReflectionRequest;
using Response = grpc::reflection::v1alpha::ServerReflectionResponse;

std::string Encode(HealthResponse::ServingStatus status) {
  HealthResponse health;
  health.set_status(status);
  return health.SerializeAsString();
}

Job ReplyWith(const std::string& message) {
  return {.run = [reply = std::make_shared<const std::vector<std::string>>(1, message)] {
    return reply;
  }};
}

// Returns "package.Service" for "/package.Service/Method".
std::string ServiceOf(const std::string& path) { return path.substr(1, path.rfind('/') - 1); }

// Adds `file` and all that it imports.
void AddFile(const FileDescriptor* file, std::set<const FileDescriptor*>& added,
             Response& response) {
  if (!added.insert(file).second) return;
  google::protobuf::FileDescriptorProto description;
  file->CopyTo(&description);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file->dependency_count(); ++i) AddFile(file->dependency(i), added, response);
}

Response Reflect(const Request& request, const std::set<std::string>& services) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  Response response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file = nullptr;
  if (request.has_file_by_filename()) file = pool.FindFileByName(request.file_by_filename());
  if (request.has_file_containing_symbol()) {
    file = pool.FindFileContainingSymbol(request.file_containing_symbol());
  }
  if (file != nullptr) {
    std::set<const FileDescriptor*> added;
    AddFile(file, added, response);
  } else if (request.has_list_services()) {
    for (const std::string& name : services) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (request.has_all_extension_numbers_of_type()) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  return response;
}

}  // namespace

Introspection::Introspection(const std::vector<Method>& methods, const Streams& streams)
    : services_{"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"},
      health_(Encode(HealthResponse::NOT_SERVING)),
      unknown_service_health_(Encode(HealthResponse::SERVICE_UNKNOWN)) {
  for (const Method& method : methods) services_.insert(ServiceOf(method.path));
  for (const auto& [path, open] : streams) services_.insert(ServiceOf(path));
}

std::vector<Method> Introspection::Methods() {
  const auto reflect = std::bind_front(&Introspection::AcceptReflection, this);
  return {
      {"/grpc.health.v1.Health/Check", std::bind_front(&Introspection::AcceptHealth, this, false)},
      {"/grpc.health.v1.Health/Watch", std::bind_front(&Introspection::AcceptHealth, this, true)},
      // The two versions of reflection have the same messages.
      {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", reflect, true},
      {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", reflect, true},
  };
}

void Introspection::SetServing() { health_.Add(Encode(HealthResponse::SERVING)); }

absl::StatusOr<Job> Introspection::AcceptHealth(bool watch, const std::string& bytes) {
  grpc::health::v1::HealthCheckRequest request;
  if (!request.ParseFromString(bytes)) {
    return absl::InvalidArgumentError("the request is malformed");
  }
  const bool known = request.service().empty() || services_.contains(request.service());
  if (watch) return Job{.broadcast = known ? &health_ : &unknown_service_health_};
  if (!known) return absl::NotFoundError("there is no such service");
  return ReplyWith(*health_.Newest());
}

absl::StatusOr<Job> Introspection::AcceptReflection(const std::string& bytes) const {
  // The response repeats the request, and stays in memory until the client reads it.
  constexpr std::size_t kMaxBytes = 1024;
  Request request;
  if (bytes.size() > kMaxBytes || !request.ParseFromString(bytes)) {
    return absl::InvalidArgumentError("the request is malformed, or longer than 1,024 bytes");
  }
  return ReplyWith(Reflect(request, services_).SerializeAsString());
}

}  // namespace mapperd
