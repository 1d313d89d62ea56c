// The only user of yaml-cpp. JSON is read as the YAML that it is.
#include <algorithm>

#include <yaml-cpp/yaml.h>

#include "kiln/pipeline/settings.h"
#include "kiln/support/buffer.h"
#include "kiln/support/error.h"

namespace kiln {
namespace {

/// The limits also stop aliases that refer to themselves, or that multiply.
Setting convertNode(const YAML::Node& node, int depth, int64_t& budget) {
  constexpr int deepest = 200;
  Setting setting{.line = node.Mark().line + 1};
  if (depth > deepest || --budget < 0)
    throw InputError("line ", setting.line, ": it is nested too deeply, or has over a million values");
  if (node.IsScalar()) setting.word = node.Scalar();
  if (node.IsSequence()) {
    setting.kind = Setting::Kind::List;
    for (const YAML::Node& item : node) setting.items.push_back(convertNode(item, depth + 1, budget));
  }
  if (node.IsMap()) {
    setting.kind = Setting::Kind::Map;
    for (const auto& entry : node) {
      const int line = entry.first.Mark().line + 1;
      if (!entry.first.IsScalar()) throw InputError("line ", line, ": a key must be a name");
      if (std::ranges::count(setting.keys, entry.first.Scalar()) > 0)
        throw InputError("line ", line, ": ", quote(entry.first.Scalar()), " is given twice; remove one");
      setting.keys.push_back(entry.first.Scalar());
      setting.items.push_back(convertNode(entry.second, depth + 1, budget));
      if (entry.second.IsNull()) setting.items.back().line = line;
    }
  }
  return setting;
}

}  // namespace

Setting readSettingsFile(const std::string& path) {
  const std::string text(Buffer::ofFile(path).view());
  int64_t budget = 1'000'000;
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() != 1)
      throw InputError("it holds ", documents.size(), " YAML or JSON documents, not one");
    return convertNode(documents[0], 0, budget);
  } catch (const YAML::Exception& error) {
    const bool isFlow = error.msg.find("flow") != std::string::npos;
    throw InputError(quote(path), ": line ", error.mark.line + 1, ", column ", error.mark.column + 1, ": ",
                     error.msg,
                     isFlow ? "; inside { } or [ ], put quotes around text that has brackets or commas" : "");
  } catch (const Error& error) {
    throw error.within(quote(path));
  }
}

}  // namespace kiln
