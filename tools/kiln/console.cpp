#include "tools/kiln/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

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

bool isSet(const char* variable) { return std::getenv(variable) && *std::getenv(variable) != '\0'; }

bool isTerminal() {
  return isatty(STDERR_FILENO) != 0 && !(isSet("TERM") && std::string_view(std::getenv("TERM")) == "dumb");
}

std::string coloured(const std::string& text, int colour) {
  return isTerminal() && !isSet("NO_COLOR") ? concat("\x1b[", colour, 'm', text, "\x1b[0m") : text;
}

/// The bar that is on the terminal's last line, if any.
std::string bar;

/// The bar is wiped with spaces, so that NO_COLOR leaves no escape codes at all.
void aboveBar(const std::function<void()>& write) {
  constexpr size_t barWidth = 56;
  if (!bar.empty()) std::fputs(concat('\r', std::string(barWidth, ' '), '\r').c_str(), stderr);
  write();
  std::fputs(bar.c_str(), stderr);
}

void log(spdlog::level::level_enum level, const std::string& message) {
  if (logger().should_log(level)) aboveBar([&] { logger().log(level, spdlog::string_view_t(message)); });
}

}  // namespace

void printText(const std::string& text) {
  aboveBar([&] {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
      throw ResourceError("cannot write to standard output");
    }
  });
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

void setLoggingLevel(const std::string& name) {
  const std::vector<std::string> names{"DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"};
  const std::string wanted = lowerCase(trim(name));
  const auto found = std::ranges::find(names, wanted == "warn" ? "warning" : wanted, lowerCase);
  if (found == names.end())
    throw UsageError("--logging_level: there is no level ", quote(name), ". Choose from ", join(names), '.');
  logger().set_level(static_cast<spdlog::level::level_enum>(spdlog::level::debug + (found - names.begin())));
}

void logDebug(const std::string& message) { log(spdlog::level::debug, message); }
void logInfo(const std::string& message) { log(spdlog::level::info, message); }
void logWarning(const std::string& message) { log(spdlog::level::warn, coloured("notice: ", 33) + message); }

void logError(const std::string& message) {
  hideProgress();
  log(spdlog::level::critical, coloured("error: ", 31) + message);
}

void showProgress(const std::string& activity, double fraction) {
  if (!isTerminal()) return logInfo(activity);
  if (!logger().should_log(spdlog::level::warn)) return;
  constexpr size_t cells = 24;
  const auto filled = static_cast<size_t>(fraction * cells);
  aboveBar([&] {
    bar = concat('[', coloured(std::string(filled, '#'), 32), std::string(cells - filled, '.'), "] ",
                 static_cast<int>(fraction * 100), "% ", activity);
  });
}

void hideProgress() {
  aboveBar([] { bar.clear(); });
}

}  // namespace kiln::tool
