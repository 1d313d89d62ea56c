// Parses `key=value` words, wherever the shell has split them.
#pragma once

#include "lib/config/settings.h"

namespace kiln {

/// Returns one `key=value` for each assignment. Words are joined where a space fell inside an assignment, and
/// split where one word holds several. A word may also be a whole map, or a list. Throws UsageError.
Words regroupAssignments(const Words& words);

/// Splits `NAME=VALUE` at the first `=`. An error names `flag`.
std::pair<std::string, std::string> parseAssignment(const std::string& word, const std::string& flag);

}  // namespace kiln
