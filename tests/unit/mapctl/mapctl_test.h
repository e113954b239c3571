// Runs the real mapctl, in a scratch folder that is also its run_dir.
#pragma once

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {

// Each value in a JSON text, as JSON, by its path: "hosts.0.name". An array's path gives its
// length. Fails the test if the text is not JSON.
std::map<std::string, std::string> JsonFields(const std::string& text);

// `words` are split at spaces.
Command MapctlCommand(const std::filesystem::path& folder, const std::string& words);

class MapctlTest : public testing::Test {
 protected:
  virtual std::filesystem::path Folder() const = 0;

  // Each fails the test unless the exit status is `status`.
  Finished Mapctl(const std::string& words, int status = 0) const;
  std::map<std::string, std::string> Json(const std::string& words, int status = 0) const {
    return JsonFields(Mapctl(words + " --json", status).output);
  }
  // Expects nothing but one line on standard error, which holds `part`.
  void ExpectError(const std::string& words, int status, const std::string& part) const;

  void WriteFile(const std::string& name, std::string_view bytes) const;
  std::string FileText(const std::string& name) const;
};

inline auto Has(const std::map<std::string, std::string>& fields) {
  return testing::IsSupersetOf(fields);
}

}  // namespace mapperd::test
