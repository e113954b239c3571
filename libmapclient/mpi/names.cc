// Replaces MPI's name service with mapperd's directory of port names.
#include <array>
#include <charconv>
#include <climits>
#include <cmath>
#include <optional>
#include <string_view>

#include "libmapclient/mpi/errors.h"
#include "mapclient_mpi.h"
#include "mapclient_names.h"

namespace mapclient {
namespace {

class InfoValue {
 public:
  InfoValue(MPI_Info info, const char* key) {
    if (info != MPI_INFO_NULL) PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, text_.data(), &is_set_);
  }

  // Returns the value without its leading and trailing spaces, which MPI ignores, or `otherwise` if
  // the key is not set. A zero byte follows the result.
  std::string_view Or(const char* otherwise) {
    if (!is_set_) return otherwise;
    std::string_view text = text_.data();
    while (text.starts_with(' ')) text.remove_prefix(1);
    while (text.ends_with(' ')) text.remove_suffix(1);
    text_[text.data() - text_.data() + text.size()] = '\0';
    return text;
  }

 private:
  std::array<char, MPI_MAX_INFO_VAL + 1> text_{};
  int is_set_ = 0;
};

std::optional<int> TimeoutMs(std::string_view text) {
  if (text == "forever") return -1;
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  const double milliseconds = std::ceil(seconds * 1000);
  if (milliseconds >= 0 && milliseconds <= INT_MAX) return static_cast<int>(milliseconds);
  return std::nullopt;
}

int Report(const char* function, mapc_status status, int if_unknown, int if_limit) {
  if (status == MAPC_OK) return MPI_SUCCESS;
  if (status == MAPC_ERR_INVALID) {
    return Raise(MPI_COMM_NULL, MPI_ERR_ARG, function,
                 "an argument is NULL, or a name is not printable ASCII with no space or slash");
  }
  int error_class = MPI_ERR_OTHER;
  if (status == MAPC_ERR_UNKNOWN_NAME) error_class = if_unknown;
  if (status == MAPC_ERR_UNKNOWN_CLUSTER) error_class = if_unknown;
  if (status == MAPC_ERR_NAME_TAKEN) error_class = MPI_ERR_SERVICE;
  if (status == MAPC_ERR_LIMIT) error_class = if_limit;
  return Raise(MPI_COMM_NULL, error_class, function, mapc_status_text(status));
}

}  // namespace
}  // namespace mapclient

using namespace mapclient;

MAPC_API int MPI_Publish_name(const char* service_name, MPI_Info info, const char* port_name) {
  InfoValue value(info, MAPC_INFO_SHARED);
  const std::string_view shared = value.Or("false");
  if (shared != "true" && shared != "false") {
    return Raise(MPI_COMM_NULL, MPI_ERR_INFO_VALUE, __func__,
                 MAPC_INFO_SHARED " must be true or false");
  }
  const mapc_status status = mapc_name_publish(nullptr, service_name, port_name,
                                               shared == "true" ? MAPC_PUBLISH_SHARED : 0);
  return Report(__func__, status, MPI_ERR_SERVICE, MPI_ERR_SERVICE);
}

MAPC_API int MPI_Lookup_name(const char* service_name, MPI_Info info, char* port_name) {
  const std::optional<int> timeout_ms = TimeoutMs(InfoValue(info, MAPC_INFO_WAIT).Or("0"));
  if (!timeout_ms) {
    return Raise(MPI_COMM_NULL, MPI_ERR_INFO_VALUE, __func__,
                 MAPC_INFO_WAIT " must be a number of seconds up to 2147483, or forever");
  }
  InfoValue value(info, MAPC_INFO_OWNER);
  const std::string_view owner = value.Or("");
  const mapc_status status =
      mapc_name_lookup(nullptr, service_name, owner.empty() ? nullptr : owner.data(), *timeout_ms,
                       port_name, MPI_MAX_PORT_NAME);
  return Report(__func__, status, MPI_ERR_NAME, MPI_ERR_PORT);
}

// A user has only one port under each name, so the port argument is not needed.
MAPC_API int MPI_Unpublish_name(const char* service_name, MPI_Info /*info*/,
                                const char* /*port_name*/) {
  return Report(__func__, mapc_name_withdraw(nullptr, service_name), MPI_ERR_SERVICE,
                MPI_ERR_SERVICE);
}
