// The names under which a node's programs find its daemon. Header-only, since libmapclient and the
// OpenSM plug-in use it too.
#pragma once

#include <cstdlib>
#include <filesystem>

namespace mapperd {

inline constexpr char kDefaultRunDir[] = "/run/mapperd";

inline constexpr char kApiSocket[] = "api.sock";        // Any local user: reading only.
inline constexpr char kAdminSocket[] = "admin.sock";    // Root and the admin group.
inline constexpr char kPluginSocket[] = "opensm.sock";  // The daemon's own user.

inline std::filesystem::path RunDir() {
  const char* chosen = secure_getenv("MAPPERD_RUN_DIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : kDefaultRunDir;
}

}  // namespace mapperd
