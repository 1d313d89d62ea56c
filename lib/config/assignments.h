// `key=value` words, however the shell has cut them.
#pragma once

#include <string>
#include <vector>

namespace kiln {

/// One `key=value` for each assignment. Words are joined where a space fell inside one, and cut where one
/// holds several. A word may also be a whole map, or a list of assignments. Throws UsageError.
std::vector<std::string> regroupAssignments(const std::vector<std::string>& words);

/// Splits `NAME=FILE` at the first `=`, for the message of `flag`.
std::pair<std::string, std::string> parseAssignment(const std::string& word, const std::string& flag);

}  // namespace kiln
