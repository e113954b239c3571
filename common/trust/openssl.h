// Helpers for ownership and error handling in OpenSSL's C API.
#pragma once

#include <openssl/err.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

namespace mapperd::openssl {

// Aborts if the call failed. Only for calls that no input can make fail, and that fail only for
// lack of memory or of randomness.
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

inline unsigned char* MutableBytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

template <typename T>
std::string ToDer(const T* object, int (*encode)(const T*, unsigned char**)) {
  std::string der(Must(encode(object, nullptr)), '\0');
  unsigned char* out = MutableBytes(der);
  Must(encode(object, &out));
  return der;
}

// Wraps a call that bad input can make fail, and clears the thread's OpenSSL error queue. TLS code
// on the same thread would otherwise mistake a leftover error for its own.
template <typename T>
T ClearingErrors(T result) {
  ERR_clear_error();
  return result;
}

}  // namespace mapperd::openssl
