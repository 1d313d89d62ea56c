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

void logInfo(const std::string& message);
void logError(const std::string& message);

std::string withDecimals(double value, int decimals);
/// Such as "12.3 MiB".
std::string byteCount(int64_t bytes);

}  // namespace kiln::tool
