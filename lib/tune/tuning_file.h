// The schedules that were measured to be best on one device. See docs/reference/performance.md for the file.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace kiln {

struct Tuning {
  std::string target;
  std::string device;
  std::map<std::string, std::string> schedules;  ///< See `Target::tuning`.
};

/// Throws InputError, or UsageError if the file is for none of the targets.
Tuning readTuningFile(const std::string& path, const std::vector<std::string>& targets);
std::string toString(const Tuning& tuning);

}  // namespace kiln
