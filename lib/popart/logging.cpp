#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include <popart/logging.hpp>

namespace popart::logging {

void log(Level level, const std::string& message) {
  constexpr std::array<std::string_view, 5> names{"TRACE", "DEBUG", "INFO", "WARN", "ERR"};
  const char* least = std::getenv("POPART_LOG_LEVEL");
  if (static_cast<int>(level) < std::ranges::find(names, least ? least : "WARN") - names.begin()) return;
  std::fputs((message + '\n').c_str(), stderr);
}

}  // namespace popart::logging
