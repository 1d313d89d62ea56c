#include "tools/kiln/commands/labels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/config/settings.h"
#include "lib/support/error_context.h"
#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

constexpr int64_t mostRows = 10;
constexpr int64_t mostClasses = 5;

Labels labelsIn(const Setting& setting) {
  // A Hugging Face config.json has them under this key.
  if (const auto key = std::ranges::find(setting.keys, "id2label"); key != setting.keys.end())
    return labelsIn(setting.items[key - setting.keys.begin()]);
  Labels labels;
  for (int64_t i = 0; i < std::ssize(setting.items); ++i)
    labels[setting.keys.empty() ? i : parseWholeNumber(setting.keys[i], 0)] = toString(setting.items[i]);
  return labels;
}

}  // namespace

Labels readLabels(const aot::Module& module, const std::string& name) {
  aot::Module::Entries entries = module.blobs();
  entries.merge(module.metadata());
  Words names;
  for (const auto& [key, text] : entries) names.push_back(key);
  if (!entries.contains(name)) {
    throw UsageError("--labels: the bundle has no blob or metadata ", quote(name), ". ",
                     suggestName(name, names),
                     " To add a file, convert with --compiler_options opaque_blobs=\"{", name, ": @FILE}\".");
  }
  const std::string text(trim(entries.at(name)));
  const bool isStructured =
      (text.starts_with('{') && text.ends_with('}')) || (text.starts_with('[') && text.ends_with(']'));
  if (isStructured)
    return withContext("--labels: " + quote(name), [&] { return labelsIn(parseSetting(text)); });
  Labels labels;
  const std::string& whole = entries.at(name);
  for (const std::string& line : split(whole.substr(0, whole.find_last_not_of("\r\n") + 1), '\n'))
    labels.emplace(labels.size(), trim(line));
  return labels;
}

bool printLabels(const Array& output, const Labels& labels) {
  const auto labelOf = [&](int64_t index) {
    return labels.contains(index) ? labels.at(index) : "(no label)";
  };
  std::vector<Words> rows;
  if (!isReal(output.type())) {
    for (int64_t i = 0; i < std::min(output.size(), mostRows); ++i)
      rows.push_back({concat(output.at(i).integer()), labelOf(output.at(i).integer())});
    printTable(rows);
    return true;
  }
  const int64_t count = labels.empty() ? 0 : labels.rbegin()->first + 1;
  // A convolutional head leaves axes of 1 after the classes.
  const auto classes =
      std::find_if(output.shape().rbegin(), output.shape().rend(), [](int64_t size) { return size != 1; });
  if (count == 0 || classes == output.shape().rend() || *classes != count) return false;
  for (int64_t row = 0; row < std::min(output.size() / count, mostRows); ++row) {
    const auto scoreOf = [&](int64_t index) { return output.realAt(row * count + index); };
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int64_t index) {
      return std::isnan(scoreOf(index)) ? HUGE_VAL : scoreOf(index);
    });
    order.resize(std::min(count, mostClasses));
    if (row > 0) rows.push_back({"", "", ""});
    for (const int64_t index : order)
      rows.push_back({concat(index), toString(static_cast<float>(scoreOf(index))), labelOf(index)});
  }
  printTable(rows);
  return true;
}

}  // namespace kiln::tool
