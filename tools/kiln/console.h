// Results go to standard output, and everything else to standard error.
#pragma once

#include <cstdint>

#include "kiln/support/text.h"

namespace kiln::tool {

void printText(const std::string& text);

template <typename... Parts>
void printLine(const Parts&... parts) {
  printText(concat(parts..., '\n'));
}

/// Columns are aligned to the left, and the rows indented.
void printTable(const std::vector<std::vector<std::string>>& rows);

/// By PopRT's names. Throws UsageError.
void setLoggingLevel(const std::string& name);
void logDebug(const std::string& message);
void logInfo(const std::string& message);
void logWarning(const std::string& message);
/// Shown at every level.
void logError(const std::string& message);

/// On a terminal, a bar that stays below the logs until it is hidden. Elsewhere, a line of the log.
void showProgress(const std::string& activity, double fraction);
void hideProgress();

std::string withDecimals(double value, int decimals);
/// Such as "12.3 MiB".
std::string byteCount(int64_t bytes);

}  // namespace kiln::tool
