// Ownership and failure for OpenSSL's C interface.
#pragma once

#include <openssl/err.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

namespace mapperd::openssl {

// For calls that no input can make fail: only a lack of memory or of randomness does.
inline int Must(int result) {
  if (result > 0) return result;
  ERR_print_errors_fp(stderr);
  std::abort();
}

template <typename T>
T* Must(T* result) {
  Must(result != nullptr);
  return result;
}

template <typename T>
std::unique_ptr<T, void (*)(T*)> Own(T* object, void (*free)(T*)) {
  return {Must(object), free};
}

inline const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

inline unsigned char* Room(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

template <typename T>
std::string ToDer(const T* object, int (*encode)(const T*, unsigned char**)) {
  std::string der(Must(encode(object, nullptr)), '\0');
  unsigned char* out = Room(der);
  Must(encode(object, &out));
  return der;
}

// Wraps a call that input can make fail. What that leaves in the thread's queue of errors would be
// taken by TLS for a failure of its own.
template <typename T>
T Quietly(T result) {
  ERR_clear_error();
  return result;
}

}  // namespace mapperd::openssl
