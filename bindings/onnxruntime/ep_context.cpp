#include "bindings/onnxruntime/ep_context.h"

#include <algorithm>

#include <onnxruntime/core/session/onnxruntime_session_options_config_keys.h>

#include "kiln/support/output_files.h"

namespace kiln::provider {
namespace {

namespace fs = std::filesystem;

template <typename Value>
Value attributeOf(Ort::ConstNode node, const char* name, Value fallback) {
  Ort::ConstOpAttr attribute;
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute)
    Ort::ThrowOnError(attribute.GetValue(fallback));
  return fallback;
}

}  // namespace

EpContexts::EpContexts(Ort::ConstSessionOptions options)
    : areWanted_(options.GetConfigEntryOrDefault(kOrtSessionOptionEpContextEnable, "0") == "1"),
      embeds_(options.GetConfigEntryOrDefault(kOrtSessionOptionEpContextEmbedMode, "0") == "1"),
      modelPath_(options.GetConfigEntryOrDefault(kOrtSessionOptionEpContextFilePath, "")),
      prefix_(options.GetConfigEntryOrDefault(kOrtSessionOptionEpContextNodeNamePrefix, "")) {}

bool EpContexts::isKilns(Ort::ConstNode node) {
  return node.GetOperatorType() == "EPContext" && node.GetDomain() == "com.microsoft" &&
         attributeOf<std::string>(node, "source", "") == providerName;
}

aot::Module EpContexts::load(Ort::ConstGraph graph, Ort::ConstNode node, Devices& devices) const {
  const auto content = attributeOf<std::string>(node, "ep_cache_context", "");
  if (attributeOf<int64_t>(node, "embed_mode", 1) != 0) return devices.loadMemory(content);
  const fs::path name = content;
  if (name.is_absolute() || std::ranges::count(name, "..") > 0)
    throw std::runtime_error("the bundle '" + content +
                             "' is outside the model's folder; move it beside the model");
  const fs::path model = graph.GetModelPath().empty() ? modelPath_ : fs::path(graph.GetModelPath());
  if (model.empty())
    throw std::runtime_error("a model in memory needs the session option ep.context_file_path, to find '" +
                             content + "' beside it");
  return devices.loadFile(model.parent_path() / name);
}

Ort::Node EpContexts::save(Ort::ConstGraph graph, Ort::ConstNode fused, std::string_view bundle) {
  std::string fileName;
  if (!embeds_) {
    const fs::path model = modelPath_.empty() ? fs::path(graph.GetModelPath()) : modelPath_;
    if (model.empty())
      throw std::runtime_error(
          "there is no folder to save the bundle in; set ep.context_file_path, or ep.context_embed_mode to "
          "1");
    fileName = model.stem().string() + '_' + std::to_string(savedCount_++) + ".kiln";
    OutputFiles files;
    files.add(model.parent_path() / fileName, [&](const ByteSink& sink) { sink(bundle); });
    files.commit();
  } else if (bundle.size() > INT32_MAX) {
    throw std::runtime_error(
        "the bundle is over 2 GB, which a model cannot hold; set ep.context_embed_mode to 0");
  }
  std::vector<Ort::OpAttr> attributes;
  const auto addText = [&](const char* name, std::string_view text) {
    attributes.emplace_back(name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  };
  const int64_t mode = embeds_ ? 1 : 0;
  attributes.emplace_back("embed_mode", &mode, 1, ORT_OP_ATTR_INT);
  addText("ep_cache_context", embeds_ ? bundle : fileName);
  addText("source", providerName);
  return {"EPContext",
          "com.microsoft",
          prefix_ + fused.GetName(),
          namesOf(fused.GetInputs()),
          namesOf(fused.GetOutputs()),
          attributes};
}

}  // namespace kiln::provider
