// Writes HTML in such a way that text cannot turn into markup.
#pragma once

#include <string>
#include <vector>

namespace kiln::html {

/// Any string that is given where this is expected is escaped.
struct Markup {
  Markup(const std::string& text = "");                    // NOLINT(google-explicit-constructor)
  Markup(const char* text) : Markup(std::string(text)) {}  // NOLINT(google-explicit-constructor)
  Markup& operator+=(const Markup& more) {
    source += more.source;
    return *this;
  }

  std::string source;
};

using Attributes = std::vector<std::pair<const char*, std::string>>;
using Row = std::vector<Markup>;

Markup element(const char* tag, const Markup& content, const Attributes& attributes = {});
/// A heading that starts with '#' marks a column of numbers.
Markup table(const std::vector<std::string>& headings, const std::vector<Row>& rows);

}  // namespace kiln::html
