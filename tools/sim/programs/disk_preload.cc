// Preloaded, this makes the disk hang: fsync and fdatasync block for as long as the file that
// MAPPERD_HUNG_DISK names exists.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

namespace {

int SyncOnceTheDiskWorks(const char* function, int descriptor) {
  constexpr useconds_t kPollMicroseconds = 5000;
  const char* flag = std::getenv("MAPPERD_HUNG_DISK");
  while (flag != nullptr && access(flag, F_OK) == 0) usleep(kPollMicroseconds);
  return reinterpret_cast<int (*)(int)>(dlsym(RTLD_NEXT, function))(descriptor);
}

}  // namespace

extern "C" {

int fsync(int fd) { return SyncOnceTheDiskWorks("fsync", fd); }
int fdatasync(int fildes) { return SyncOnceTheDiskWorks("fdatasync", fildes); }

}  // extern "C"
