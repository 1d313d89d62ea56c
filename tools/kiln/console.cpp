#include "kiln/tool/console.h"

#include <array>
#include <charconv>
#include <cstdio>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "kiln/support/error.h"

namespace kiln::tool {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("kiln", std::make_shared<spdlog::sinks::stderr_sink_st>());
    made.set_pattern("%n: %v");
    return made;
  }();
  return instance;
}

}  // namespace

void printText(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw ResourceError("cannot write to standard output");
  }
}

void printTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += "  " + row[i] + std::string(widths[i] - row[i].size(), ' ');
    printLine(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void logInfo(const std::string& message) {
  logger().log(spdlog::level::info, spdlog::string_view_t(message));
}
void logError(const std::string& message) {
  logger().log(spdlog::level::err, spdlog::string_view_t("error: " + message));
}

std::string withDecimals(double value, int decimals) {
  std::array<char, 400> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, decimals).ptr};
}

std::string byteCount(int64_t bytes) {
  constexpr double kibibyte = 1024;
  const double kibibytes = static_cast<double>(bytes) / kibibyte;
  return kibibytes < kibibyte ? withDecimals(kibibytes, 1) + " KiB"
                              : withDecimals(kibibytes / kibibyte, 1) + " MiB";
}

}  // namespace kiln::tool
