// Implements `kiln selftest`, which proves a device against the host.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace kiln {

struct SelftestOptions {
  size_t device = 0;
  std::vector<std::string> targets{};  ///< None means all that the device can run.
  /// Whether to run every candidate that `--tune` could choose from, or only the best of each schedule.
  bool runsAllCandidates = false;
};

struct SelftestResult {
  std::string target;
  std::string test;
  std::string schedule;
  std::string failure{};  ///< It is empty if the device gave the host's answers.
};

/// Reports each result as soon as it is known. An error of the device is a failure of that test alone.
void runSelftest(const SelftestOptions& options, const std::function<void(const SelftestResult&)>& report);

}  // namespace kiln
