#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

enum class Phase : uint8_t { Import, Transform, Export, Tune, Compile, Check, Run, Write };

/// Receives what is being done, and roughly which fraction of the work is finished.
using ProgressSink = std::function<void(const std::string& activity, double fraction)>;

/// Times the phases of a conversion, and tells its progress.
class Phases {
 public:
  explicit Phases(size_t modelCount = 1, ProgressSink progress = {})
      : modelCount_(modelCount), progress_(std::move(progress)) {}

  void begin(Phase phase);
  /// Returns the names and times of the phases that have ended, in order.
  std::vector<std::pair<std::string, double>> milliseconds() const;

 private:
  using Clock = std::chrono::steady_clock;

  size_t modelCount_;
  ProgressSink progress_;
  size_t modelsBegun_ = 0;
  std::optional<Phase> current_;
  Clock::time_point start_;
  std::map<Phase, double> milliseconds_;
};

}  // namespace kiln
