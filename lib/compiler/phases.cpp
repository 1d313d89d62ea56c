#include "lib/compiler/phases.h"

#include <array>

namespace kiln {
namespace {

struct PhaseWords {
  const char* name;
  const char* activity;
  double start;  ///< Roughly this fraction of the work on a model comes before it.
};

const PhaseWords& wordsFor(Phase phase) {
  static constexpr std::array<PhaseWords, 8> words{{{"import", "importing", 0},
                                                    {"transform", "transforming", 0.1},
                                                    {"export", "exporting", 0.25},
                                                    {"tune", "tuning", 0.35},
                                                    {"compile", "compiling kernels", 0.45},
                                                    {"check", "checking", 0.75},
                                                    {"run", "timing", 0.85},
                                                    {"write", "writing", 0.95}}};
  return words.at(static_cast<size_t>(phase));
}

}  // namespace

void Phases::begin(Phase phase) {
  const Clock::time_point now = Clock::now();
  if (current_) milliseconds_[*current_] += std::chrono::duration<double, std::milli>(now - start_).count();
  current_ = phase;
  start_ = now;
  if (phase == Phase::Import) ++modelsBegun_;
  const double done = static_cast<double>(modelsBegun_ - 1) + wordsFor(phase).start;
  if (progress_) progress_(wordsFor(phase).activity, done / static_cast<double>(modelCount_));
}

std::vector<std::pair<std::string, double>> Phases::milliseconds() const {
  std::vector<std::pair<std::string, double>> times;
  for (const auto& [phase, time] : milliseconds_) times.emplace_back(wordsFor(phase).name, time);
  return times;
}

}  // namespace kiln
