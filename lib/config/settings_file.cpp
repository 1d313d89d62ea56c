// This is the only user of yaml-cpp. It also reads JSON, which is nearly a subset of YAML.
#include <set>
#include <sstream>

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include "kiln/support/buffer.h"
#include "lib/config/settings.h"
#include "lib/support/error_context.h"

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
    std::set<std::string> seen;
    for (const auto& entry : node) {
      const int line = entry.first.Mark().line + 1;
      if (!entry.first.IsScalar()) throw InputError("line ", line, ": a key must be a name");
      if (!seen.insert(entry.first.Scalar()).second)
        throw InputError("line ", line, ": ", quote(entry.first.Scalar()), " is given twice; remove one");
      setting.keys.push_back(entry.first.Scalar());
      setting.items.push_back(convertNode(entry.second, depth + 1, budget));
      if (entry.second.IsNull()) setting.items.back().line = line;
    }
  }
  return setting;
}

constexpr size_t pairLength = 12;

bool startsWithSurrogatePair(std::string_view text) {
  const std::string pair = lowerCase(text.substr(0, pairLength));
  return pair.size() == pairLength && pair >= "\\ud8" && pair < "\\udc" && pair.substr(6, 3) == "\\ud";
}

/// Rewrites the JSON that yaml-cpp cannot read. Comments become spaces, so that errors give the right line,
/// and surrogate pairs become UTF-8. Other YAML is left alone, because there "//" may be part of a path.
void rewriteJson(std::string& text) {
  const size_t start = text.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (start == std::string::npos || (text[start] != '{' && text[start] != '/')) return;
  char mark = '\0';
  for (size_t i = start; i < text.size(); ++i) {
    const bool startsToken =
        i == start || std::string_view(" \t\r\n{}[],\"").find(text[i - 1]) != std::string::npos;
    const std::string_view next = std::string_view(text).substr(i, 2);
    if (mark != '\0') {
      if (mark == '"' && startsWithSurrogatePair(std::string_view(text).substr(i)))
        text.replace(i, pairLength, parseSetting('"' + text.substr(i, pairLength) + '"').word);
      else if (mark == '"' && text[i] == '\\')
        ++i;
      else if (text[i] == mark)
        mark = '\0';
    } else if (text[i] == '"' || (text[i] == '\'' && startsToken)) {
      mark = text[i];
    } else if (startsToken && (next == "//" || next == "/*" || text[i] == '#')) {
      const size_t end = next == "/*" ? text.find("*/", i + 2) : text.find('\n', i);
      const size_t last = end == std::string::npos ? text.size() : end + (next == "/*" ? 2 : 0);
      std::replace_if(&text[i], &text[last], [](char letter) { return letter != '\n'; }, ' ');
    }
  }
}

/// yaml-cpp finds endless empty documents before a stray comma or bracket.
void expectFewDocuments(const std::string& text) {
  constexpr int mostDocuments = 100;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  YAML::Emitter unread;
  YAML::EmitFromEvents sink(unread);
  for (int count = 0; parser.HandleNextDocument(sink); ++count) {
    if (count == mostDocuments)
      throw InputError("it has a stray comma or bracket outside its values; remove that");
  }
}

/// The line with this index and the one before it, where the fault often is.
std::string quoteLines(const std::string& text, int index) {
  constexpr size_t mostShown = 200;
  const Words lines = split(text, '\n');
  std::string quoted;
  bool hasOddSpace = false;
  for (int i = std::max(index - 1, 0); i <= index && i < std::ssize(lines); ++i) {
    const std::string line = lines[i].substr(0, std::min(lines[i].find('\r'), mostShown));
    quoted += concat("\n  line ", i + 1, " is ", quote(line));
    hasOddSpace =
        hasOddSpace || line.find('\t') != std::string::npos || line.find("\u00a0") != std::string::npos;
  }
  return quoted + (hasOddSpace
                       ? "\n  Replace each tab (\\t) and non-breaking space (\\u00a0) with plain spaces."
                       : "");
}

}  // namespace

Setting parseSettingsFile(std::string text) {
  rewriteJson(text);
  int64_t budget = 1'000'000;
  try {
    expectFewDocuments(text);
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() != 1)
      throw InputError("it holds ", documents.size(), " YAML or JSON documents, not one");
    return convertNode(documents[0], 0, budget);
  } catch (const YAML::DeepRecursion& error) {
    throw InputError("line ", error.mark.line + 1, ": it is nested too deeply");
  } catch (const YAML::Exception& error) {
    const bool isFlow = error.msg.find("flow") != std::string::npos;
    throw InputError("line ", error.mark.line + 1, ", column ", error.mark.column + 1, ": ", error.msg,
                     isFlow ? "; inside { } or [ ], put quotes around text that has brackets or commas" : "",
                     quoteLines(text, error.mark.line));
  }
}

Setting readSettingsFile(const std::string& path) {
  const Buffer file = Buffer::ofFile(path);
  return withContext(quote(path), [&] { return parseSettingsFile(std::string(file.view())); });
}

}  // namespace kiln
