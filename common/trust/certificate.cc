#include "common/trust/certificate.h"

#include <arpa/inet.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "common/trust/pem.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// Aborts if the call failed. Only for calls that no input can make fail, and that fail only for
// lack of memory or of randomness.
int Must(int result) {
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

const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* MutableBytes(std::string& text) {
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

constexpr int kHalf = kSignatureBytes / 2;

// This prefix goes before every signed message, so that no message looks like part of a TLS
// handshake. What TLS 1.3 signs starts with spaces. What a TLS 1.2 server signs starts with 32
// bytes that the client chooses and 32 that the server chooses, so the prefix is longer than both.
constexpr std::string_view kContext =
    "mapperd signature, version 1: made by a candidate, and no part of any TLS handshake.\n";
static_assert(kContext.size() > 64);

std::array<unsigned char, SHA256_DIGEST_LENGTH> DigestInContext(std::string_view bytes) {
  const std::string message = std::string(kContext).append(bytes);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  Must(SHA256(Bytes(message), message.size(), digest.data()));
  return digest;
}

auto OperationOn(EVP_PKEY* key) { return Own(EVP_PKEY_CTX_new(key, nullptr), EVP_PKEY_CTX_free); }

constexpr std::array<std::string_view, 3> kKindNames = {"agent", "candidate", "etcd"};

// The subject's description gives the format version of a certificate, and of the file holding it.
constexpr std::string_view kFormatPrefix = "mapperd format ";
constexpr std::string_view kFormat = "mapperd format 1";

void AddField(X509* x509, int field, std::string_view text) {
  Must(X509_NAME_add_entry_by_NID(X509_get_subject_name(x509), field, V_ASN1_UTF8STRING,
                                  Bytes(text), text.size(), -1, 0));
}

std::string Field(const X509* x509, int field) {
  std::array<char, 256> text{};
  X509_NAME_get_text_by_NID(X509_get_subject_name(x509), field, text.data(), text.size());
  return Printable(text.data());
}

// Includes the loopback addresses. etcd's gateway dials its own member, and does so on loopback if
// the member listens on a wildcard address.
std::string SubjectAltNames(const std::string& host) {
  in6_addr address;
  const bool is_address = inet_pton(AF_INET, host.c_str(), &address) == 1 ||
                          inet_pton(AF_INET6, host.c_str(), &address) == 1;
  return fmt::format("{}:{},IP:127.0.0.1,IP:::1", is_address ? "IP" : "DNS", host);
}

void AddExtensions(X509* x509, X509* issuer, const Subject& subject) {
  const auto add = [&](int extension, const std::string& value) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, issuer, x509, nullptr, nullptr, 0);
    const auto made =
        Own(X509V3_EXT_conf_nid(nullptr, &context, extension, value.c_str()), X509_EXTENSION_free);
    Must(X509_add_ext(x509, made.get(), -1));
  };
  add(NID_subject_key_identifier, "hash");
  if (subject.is_authority) {
    add(NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    add(NID_key_usage, "critical,keyCertSign");
    return;
  }
  add(NID_authority_key_identifier, "keyid");
  add(NID_basic_constraints, "critical,CA:FALSE");
  add(NID_key_usage, "critical,digitalSignature");
  add(NID_ext_key_usage, "serverAuth,clientAuth");
  if (subject.kind == HolderKind::kEtcd) add(NID_subject_alt_name, SubjectAltNames(subject.name));
}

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

std::string_view KindName(HolderKind kind) { return kKindNames[static_cast<int>(kind)]; }

Certificate Certificate::Issue(const Subject& subject, const PrivateKey& key,
                               const KeyPair* issuer) {
  const auto owned = Own(X509_new(), X509_free);
  X509* x509 = owned.get();
  X509* signer = issuer ? issuer->certificate.x509_.get() : x509;
  const auto serial = Own(BN_new(), BN_free);
  Must(BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY));
  Must(BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(x509)));
  Must(X509_set_version(x509, X509_VERSION_3));
  Must(ASN1_TIME_set(X509_getm_notBefore(x509), 0));
  const auto end = std::chrono::floor<std::chrono::seconds>(subject.expires_at);
  Must(ASN1_TIME_set(X509_getm_notAfter(x509), end.time_since_epoch().count()));
  AddField(x509, NID_organizationName, subject.cluster);
  AddField(x509, NID_organizationalUnitName, KindName(subject.kind));
  AddField(x509, NID_description, kFormat);
  AddField(x509, NID_commonName, subject.name);
  Must(X509_set_issuer_name(x509, X509_get_subject_name(signer)));
  Must(X509_set_pubkey(x509, key.get()));
  AddExtensions(x509, signer, subject);
  Must(X509_sign(x509, (issuer ? issuer->key : key).get(), EVP_sha256()));
  return FromDer(ToDer(x509, i2d_X509)).value();
}

absl::StatusOr<Certificate> Certificate::FromDer(std::string_view der) {
  Certificate certificate;
  const unsigned char* in = Bytes(der);
  certificate.x509_.reset(d2i_X509(nullptr, &in, der.size()), X509_free);
  X509* x509 = certificate.x509_.get();
  std::tm end{};
  if (!ClearingErrors(x509 && in == Bytes(der) + der.size() && X509_get0_pubkey(x509) &&
                      ASN1_TIME_to_tm(X509_get0_notAfter(x509), &end) == 1)) {
    return absl::InvalidArgumentError("the certificate is damaged");
  }
  const std::string format = Field(x509, NID_description);
  const auto kind = std::ranges::find(kKindNames, Field(x509, NID_organizationalUnitName));
  if (format != kFormat || kind == kKindNames.end()) {
    return absl::InvalidArgumentError(format != kFormat && format.starts_with(kFormatPrefix)
                                          ? "the certificate was made by a later release of mapctl"
                                          : "the certificate was not made by mapctl");
  }
  certificate.der_ = der;
  certificate.subject_ = {
      .cluster = Field(x509, NID_organizationName),
      .kind = static_cast<HolderKind>(kind - kKindNames.begin()),
      .is_authority = ClearingErrors(X509_get_extension_flags(x509) & EXFLAG_CA) != 0,
      .name = Field(x509, NID_commonName),
      .expires_at = Time(std::chrono::seconds(timegm(&end)))};
  return certificate;
}

std::string Certificate::Pem() const { return FormatPem(kCertificateLabel, der_); }

bool Certificate::IsFor(const PrivateKey& key) const {
  return ClearingErrors(X509_check_private_key(x509_.get(), key.get())) == 1;
}

bool Certificate::IsIssuedBy(const Certificate& authority) const {
  const Subject& signer = authority.subject_;
  X509* issuer = authority.x509_.get();
  return signer.is_authority && signer.cluster == subject_.cluster &&
         signer.kind == subject_.kind &&
         ClearingErrors(
             X509_NAME_cmp(X509_get_issuer_name(x509_.get()), X509_get_subject_name(issuer)) == 0 &&
             X509_verify(x509_.get(), X509_get0_pubkey(issuer)) == 1);
}

bool Certificate::HasSigned(std::string_view bytes, std::string_view signature) const {
  if (signature.size() != kSignatureBytes) return false;
  const auto pair = Own(ECDSA_SIG_new(), ECDSA_SIG_free);
  Must(ECDSA_SIG_set0(pair.get(), Must(BN_bin2bn(Bytes(signature), kHalf, nullptr)),
                      Must(BN_bin2bn(Bytes(signature) + kHalf, kHalf, nullptr))));
  const std::string der = ToDer(pair.get(), i2d_ECDSA_SIG);
  const auto digest = DigestInContext(bytes);
  const auto operation = OperationOn(X509_get0_pubkey(x509_.get()));
  return ClearingErrors(
      EVP_PKEY_verify_init(operation.get()) == 1 &&
      EVP_PKEY_verify(operation.get(), Bytes(der), der.size(), digest.data(), digest.size()) == 1);
}

}  // namespace mapperd
