// mapclient-guest ADDRESS CREDENTIAL [follow]
// A program with a protobuf and a gRPC of its own, which reads a remote map and says what happened.
#include <google/protobuf/duration.pb.h>
#include <grpc/grpc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "mapclient.h"

namespace {

const char* address;
const char* credential;

void Say(const char* what, mapc_status status, mapc_snapshot* snapshot) {
  mapc_info info{};
  mapc_snapshot_info(snapshot, &info, sizeof info);
  std::printf("%s: status %d, %u hosts\n", what, status, info.hosts);
  mapc_snapshot_close(snapshot);
}

void Fetch(const char* what) {
  mapc_snapshot* snapshot = nullptr;
  const mapc_status status = mapc_snapshot_open_remote(address, credential, -1, &snapshot);
  Say(what, status, snapshot);
}

void Next(const char* what, mapc_watch* watch) {
  mapc_snapshot* snapshot = nullptr;
  const mapc_status status = mapc_watch_next(watch, -1, &snapshot);
  Say(what, status, snapshot);
}

template <typename Work>
void InChild(Work work) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status != 0) std::exit(1);
}

void UseOwnLibraries() {
  google::protobuf::Duration sent;
  google::protobuf::Duration received;
  sent.set_seconds(42);
  if (!received.ParseFromString(sent.SerializeAsString())) std::exit(1);
  grpc_init();
  grpc_completion_queue* queue = grpc_completion_queue_create_for_next(nullptr);
  grpc_completion_queue_shutdown(queue);
  const grpc_event event =
      grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_REALTIME), nullptr);
  if (event.type != GRPC_QUEUE_SHUTDOWN) std::exit(1);
  grpc_completion_queue_destroy(queue);
  std::printf("own: %s is %d\n", std::string(received.GetDescriptor()->field(0)->name()).c_str(),
              static_cast<int>(received.seconds()));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3 || chdir("/") != 0) return 2;
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  address = argv[1];
  credential = argv[2];
  mapc_watch* watch = nullptr;
  if (argc > 3) {
    if (mapc_watch_open_remote(address, credential, nullptr, &watch) != MAPC_OK) return 1;
    while (true) Next("watch", watch);
  }

  std::printf("protobuf %d\n", GOOGLE_PROTOBUF_VERSION);
  InChild([] { Fetch("early child"); });
  UseOwnLibraries();
  // This program's own gRPC has read its settings by now. If the module's gRPC read these
  // variables, it would abort at the first, and print logs because of the other two.
  setenv("GRPC_POLL_STRATEGY", "nonsense", 1);
  setenv("GRPC_VERBOSITY", "debug", 1);
  setenv("GRPC_TRACE", "all", 1);
  Fetch("parent");
  const mapc_status opened = mapc_watch_open_remote(address, credential, nullptr, &watch);
  if (opened != MAPC_OK) return opened;
  InChild([&] {
    Fetch("late child");
    Next("its watch", watch);
    mapc_watch_close(watch);
    _exit(0);  // Skip this program's own gRPC shutdown, which is not under test.
  });
  Next("watch", watch);
  UseOwnLibraries();
  return 0;  // With the watch open.
}
