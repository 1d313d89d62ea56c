#include "lib/tune/tuning_file.h"

#include <algorithm>

#include "kiln/support/buffer.h"
#include "kiln/support/error.h"
#include "lib/bundle/json_document.h"

namespace kiln {
namespace {

constexpr const char* formatName = "kiln tuning";
constexpr int64_t formatVersion = 1;

Tuning decode(const nlohmann::json& root) {
  if (root.at("format") != formatName) throw InputError("its format is not ", quote(formatName));
  return {root.at("target").get<std::string>(), root.at("device").get<std::string>(),
          root.at("schedules").get<std::map<std::string, std::string>>()};
}

}  // namespace

Tuning readTuningFile(const std::string& path, const std::vector<std::string>& targets) {
  const Buffer file = Buffer::ofFile(path);
  const auto damaged = [&](const std::exception& error) {
    return InputError(quote(path), " is not a tuning file (", error.what(),
                      "); name another, or make one with --tune");
  };
  Tuning tuning;
  int64_t version = 0;
  try {
    const JsonDocument document(file.view());
    version = document.root().at("format_version").get<int64_t>();
    if (version <= formatVersion) tuning = decode(document.root());
  } catch (const nlohmann::json::exception& error) {
    throw damaged(error);
  } catch (const Error& error) {
    throw damaged(error);
  }
  if (version > formatVersion)
    throw InputError(quote(path), " has format version ", version, ", and this kiln reads up to ",
                     formatVersion, "; upgrade kiln");
  if (std::ranges::count(targets, tuning.target) == 0) {
    throw UsageError("--tuning_file: ", quote(path), " is for the target ", quote(tuning.target), ", not ",
                     quote(join(targets, ",")), "; change --target, or name another file");
  }
  return tuning;
}

std::string toString(const Tuning& tuning) {
  std::vector<std::string> lines;
  lines.reserve(tuning.schedules.size());
  for (const auto& [key, schedule] : tuning.schedules)
    lines.push_back(concat("\n    ", jsonString(key), ": ", jsonString(schedule)));
  return concat("{\n  \"format\": ", jsonString(formatName), ",\n  \"format_version\": ", formatVersion,
                ",\n  \"target\": ", jsonString(tuning.target),
                ",\n  \"device\": ", jsonString(tuning.device), ",\n  \"schedules\": {", join(lines, ","),
                "\n  }\n}\n");
}

}  // namespace kiln
