#include "common/trust/key.h"

#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/x509.h>

#include <array>

#include "common/trust/openssl.h"
#include "common/trust/pem.h"

namespace mapperd {
namespace {

using namespace openssl;

constexpr int kHalf = kSignatureBytes / 2;

// This prefix goes before every signed message, so that no message looks like part of a TLS
// handshake. What TLS 1.3 signs starts with spaces. What a TLS 1.2 server signs starts with 32
// bytes that the client chooses and 32 that the server chooses, so the prefix is longer than both.
constexpr std::string_view kContext =
    "mapperd signature, version 1: made by a candidate, and no part of any TLS handshake.\n";
static_assert(kContext.size() > 64);

std::array<unsigned char, SHA256_DIGEST_LENGTH> DigestInContext(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  const auto hash = Own(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  Must(EVP_DigestInit(hash.get(), EVP_sha256()));
  for (const std::string_view part : {kContext, bytes}) {
    Must(EVP_DigestUpdate(hash.get(), part.data(), part.size()));
  }
  Must(EVP_DigestFinal(hash.get(), digest.data(), nullptr));
  return digest;
}

auto OperationOn(EVP_PKEY* key) { return Own(EVP_PKEY_CTX_new(key, nullptr), EVP_PKEY_CTX_free); }

}  // namespace

PrivateKey::PrivateKey(EVP_PKEY* owned) : key_(owned, EVP_PKEY_free) {}

PrivateKey PrivateKey::Generate() {
  return PrivateKey(Must(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")));
}

std::optional<PrivateKey> PrivateKey::FromDer(std::string_view der) {
  const unsigned char* in = Bytes(der);
  const PrivateKey key(ClearingErrors(d2i_AutoPrivateKey(nullptr, &in, der.size())));
  std::array<char, 32> curve{};
  const bool is_valid =
      key.get() && EVP_PKEY_get_group_name(key.get(), curve.data(), curve.size(), nullptr) == 1 &&
      std::string_view(curve.data()) == SN_X9_62_prime256v1 &&
      EVP_PKEY_pairwise_check(OperationOn(key.get()).get()) == 1;
  return ClearingErrors(is_valid) ? std::optional(key) : std::nullopt;
}

std::string PrivateKey::Pem() const {
  const auto wrapped = Own(EVP_PKEY2PKCS8(get()), PKCS8_PRIV_KEY_INFO_free);
  return FormatPem(kKeyLabel, ToDer(wrapped.get(), i2d_PKCS8_PRIV_KEY_INFO));
}

std::string PrivateKey::Sign(std::string_view bytes) const {
  const auto digest = DigestInContext(bytes);
  const auto operation = OperationOn(get());
  std::string der(EVP_PKEY_get_size(get()), '\0');
  std::size_t size = der.size();
  Must(EVP_PKEY_sign_init(operation.get()));
  Must(EVP_PKEY_sign(operation.get(), MutableBytes(der), &size, digest.data(), digest.size()));
  const unsigned char* in = Bytes(der);
  const auto pair = Own(d2i_ECDSA_SIG(nullptr, &in, size), ECDSA_SIG_free);
  std::string signature(kSignatureBytes, '\0');
  Must(BN_bn2binpad(ECDSA_SIG_get0_r(pair.get()), MutableBytes(signature), kHalf));
  Must(BN_bn2binpad(ECDSA_SIG_get0_s(pair.get()), MutableBytes(signature) + kHalf, kHalf));
  return signature;
}

bool IsSignedBy(EVP_PKEY* public_key, std::string_view bytes, std::string_view signature) {
  if (signature.size() != kSignatureBytes) return false;
  const auto pair = Own(ECDSA_SIG_new(), ECDSA_SIG_free);
  Must(ECDSA_SIG_set0(pair.get(), Must(BN_bin2bn(Bytes(signature), kHalf, nullptr)),
                      Must(BN_bin2bn(Bytes(signature) + kHalf, kHalf, nullptr))));
  const std::string der = ToDer(pair.get(), i2d_ECDSA_SIG);
  const auto digest = DigestInContext(bytes);
  const auto operation = OperationOn(public_key);
  return ClearingErrors(
      EVP_PKEY_verify_init(operation.get()) == 1 &&
      EVP_PKEY_verify(operation.get(), Bytes(der), der.size(), digest.data(), digest.size()) == 1);
}

}  // namespace mapperd
