// Results go to standard output, and everything else to standard error.
#pragma once

#include "kiln/support/text.h"
#include "lib/support/listener.h"

namespace kiln::tool {

void printText(const std::string& text);

template <typename... Parts>
void printLine(const Parts&... parts) {
  printText(concat(parts..., '\n'));
}

/// Columns are aligned to the left, and the rows indented.
void printTable(const std::vector<std::vector<std::string>>& rows);

/// Takes PopRT's names for the levels. Throws UsageError.
void setLoggingLevel(const std::string& name);
void logDebug(const std::string& message);
void logInfo(const std::string& message);
void logWarning(const std::string& message);
/// An error is shown at every level.
void logError(const std::string& message);
/// Logs or prints each message of the library.
inline Listener console() { return {logInfo, logWarning, printLine<std::string>, logDebug}; }

/// On a terminal, shows a bar that stays below the logs until it is hidden. Elsewhere, logs a line.
void showProgress(const std::string& activity, double fraction);
void hideProgress();

}  // namespace kiln::tool
