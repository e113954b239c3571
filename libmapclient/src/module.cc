#include "libmapclient/src/module.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <filesystem>

namespace mapclient {
namespace {

constexpr char kModuleFile[] = "libmapclient-grpc.so";

// Returns the path of libmapclient.so. The loader's record of its folder is right even if the
// library was found by a relative path, and the program has since changed its working directory.
std::filesystem::path OwnFile() {
  Dl_info symbol{};
  void* library = nullptr;
  std::array<char, PATH_MAX> folder{};
  if (dladdr1(kModuleFile, &symbol, &library, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(library, RTLD_DI_ORIGIN, folder.data()) != 0) {
    return {};
  }
  std::error_code gone;
  const auto file = folder.data() / std::filesystem::path(symbol.dli_fname).filename();
  return std::filesystem::weakly_canonical(file, gone);
}

}  // namespace

const Module* LoadModule() {
  // A child after fork inherits gRPC's locks and descriptors but not its threads, so only the first
  // process to get here may use the module. This takes no lock, since another thread may fork at
  // any moment.
  static std::atomic<pid_t> first_user_pid = 0;
  if (pid_t first = 0;
      !first_user_pid.compare_exchange_strong(first, getpid()) && first != getpid()) {
    return nullptr;
  }
  static std::atomic<const Module*> loaded = nullptr;
  if (loaded) return loaded;
  std::filesystem::path path = OwnFile();
  if (path.empty()) return nullptr;
  void* handle = dlopen(path.replace_filename(kModuleFile).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle ? dlsym(handle, kModuleEntry) : nullptr;
  if (!entry) return nullptr;
  return loaded = reinterpret_cast<decltype(&mapclient_module_1)>(entry)();
}

}  // namespace mapclient
