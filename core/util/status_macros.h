// Passes a failed status on to the caller, as the macros of the same names in Google's code do.
#pragma once

#include <utility>

#include "absl/status/statusor.h"

// RETURN_IF_ERROR(store.Compact(map));
#define RETURN_IF_ERROR(...)                                                 \
  do {                                                                       \
    if (absl::Status returned_status = (__VA_ARGS__); !returned_status.ok()) \
      return returned_status;                                                \
  } while (false)

// ASSIGN_OR_RETURN(const Map map, store.MapAt(epoch));
// The target is a declaration or an existing variable. This expands to several statements, so it
// needs braces under an `if` or a loop.
#define ASSIGN_OR_RETURN(target, ...) \
  MAPPERD_ASSIGN_OR_RETURN(MAPPERD_CONCAT(result_of_line_, __LINE__), target, __VA_ARGS__)

#define MAPPERD_ASSIGN_OR_RETURN(result, target, ...)    \
  auto result = (__VA_ARGS__);                           \
  if (!(result).ok()) return std::move(result).status(); \
  target = *std::move(result)  // NOLINT(bugprone-macro-parentheses)
#define MAPPERD_CONCAT(a, b) MAPPERD_CONCAT_EXPANDED(a, b)
#define MAPPERD_CONCAT_EXPANDED(a, b) a##b
