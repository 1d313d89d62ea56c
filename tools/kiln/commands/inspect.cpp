#include <algorithm>

#include "lib/bundle/zip.h"
#include "lib/report/describe.h"
#include "lib/support/error_context.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

std::string plain(const Json& value) {
  if (value.is_string()) return value;
  if (!value.is_array()) return value.dump();
  Strings parts;
  for (const Json& item : value) parts.push_back(plain(item));
  return concat(parts);
}

/// Prints a line for each plain member, and a table for each that is an object or a list of them.
void printDescription(const Json& description) {
  for (const auto& [key, value] : description.items()) {
    std::string title = key;
    std::ranges::replace(title, '_', ' ');
    std::vector<Strings> rows;
    if (value.is_object()) {
      for (const auto& [name, count] : value.items()) rows.push_back({name, plain(count)});
    } else if (value.is_array() && !value.empty() && value[0].is_object()) {
      for (const Json& item : value) {
        Strings& row = rows.emplace_back();
        for (const auto& [name, cell] : item.items()) row.push_back(cell.is_boolean() ? name : plain(cell));
      }
    }
    printLine(title, ':', value.is_object() || !rows.empty() ? "" : ' ' + plain(value));
    printTable(rows);
  }
}

}  // namespace

int inspectCommand(const std::string& path, const Words& sizes, bool json) {
  const Buffer file = Buffer::ofFile(path);
  Json description;
  if (isZip(file)) {
    description = withContext(quote(path), [&] { return describeBundle(readBundle(file), sizes, json); });
  } else {
    if (!sizes.empty()) throw UsageError("--size is for a bundle, and ", quote(path), " is not one");
    description = describeModel(outlineModel({path}));
  }
  if (json) {
    printLine(toText(description));
  } else {
    printDescription(description);
  }
  return 0;
}

}  // namespace kiln::tool
