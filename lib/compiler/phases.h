#pragma once

#include <chrono>

#include "lib/compiler/compile.h"

namespace kiln::tool {

/// Shows the progress of a conversion, and times its phases.
class Phases {
 public:
  Phases(size_t modelCount, bool showsProgress) : modelCount_(modelCount), showsProgress_(showsProgress) {}

  void begin(Phase phase);
  /// Of those that have ended, by name, in their order.
  std::vector<std::pair<std::string, double>> milliseconds() const;

 private:
  using Clock = std::chrono::steady_clock;

  size_t modelCount_;
  bool showsProgress_;
  size_t modelsBegun_ = 0;
  std::optional<Phase> current_;
  Clock::time_point start_;
  std::map<Phase, double> milliseconds_;
};

}  // namespace kiln::tool
