// Messages with {} for each argument. They go to the standard error stream, from the level that the variable
// POPART_LOG_LEVEL names; the default is WARN.
#pragma once

#include <stdexcept>

#include <popart/names.hpp>

namespace popart {
namespace logging {

enum class Level : uint8_t { Trace, Debug, Info, Warn, Err };
void log(Level level, const std::string& message);

inline std::string format(const std::string& text) { return text; }

template <typename First, typename... Rest>
std::string format(const std::string& text, const First& first, const Rest&... rest) {
  const std::size_t place = text.find("{}");
  if (place == std::string::npos) return text;
  std::ostringstream stream;
  stream << text.substr(0, place) << first << logging::format(text.substr(place + 2), rest...);
  return stream.str();
}

template <typename... Parts>
void trace(const Parts&... parts) {
  log(Level::Trace, logging::format(parts...));
}
template <typename... Parts>
void debug(const Parts&... parts) {
  log(Level::Debug, logging::format(parts...));
}
template <typename... Parts>
void info(const Parts&... parts) {
  log(Level::Info, logging::format(parts...));
}
template <typename... Parts>
void warn(const Parts&... parts) {
  log(Level::Warn, logging::format(parts...));
}
template <typename... Parts>
void err(const Parts&... parts) {
  log(Level::Err, logging::format(parts...));
}

namespace ir = logging;
namespace op = logging;
namespace pattern = logging;
namespace transform = logging;

}  // namespace logging

struct error : std::runtime_error {  // NOLINT(readability-identifier-naming): the name is PopART's
  template <typename... Parts>
  explicit error(const std::string& text, const Parts&... parts)
      : runtime_error(logging::format(text, parts...)) {}
};

}  // namespace popart
