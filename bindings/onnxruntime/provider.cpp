#include "bindings/onnxruntime/provider.h"

#include <algorithm>

#include "bindings/onnxruntime/fused_node.h"
#include "bindings/onnxruntime/partition.h"
#include "bindings/onnxruntime/submodel.h"
#include "kiln/support/text.h"

namespace kiln::provider {
namespace {

/// onnxruntime keeps a provider's options among the session's, behind this.
std::string optionPrefix() { return concat("ep.", lowerCase(providerName), '.'); }

std::string compilerOptionsOf(Ort::ConstSessionOptions session) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  std::map<std::string, std::string> options{{"target", "native"}, {"no_export_model", "true"}};
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(optionPrefix())) options[key.substr(optionPrefix().size())] = value;
  }
  std::vector<std::string> members;
  for (const auto& [key, value] : options)
    members.push_back(concat(jsonString(key), ": ", jsonString(value)));
  return concat('{', join(members), '}');
}

/// onnxruntime only logs an error while the graph is partitioned, and then runs everything on the CPU. The
/// options are read before the model, so an empty one is enough to find their mistakes now.
void checkOptions(const std::string& options) {
  const kiln_source empty{nullptr, "", 0, nullptr};
  if (kiln_check_support(&empty, options.c_str()) == KILN_ERROR_USAGE)
    throw std::runtime_error(kiln_compile_last_error());
}

size_t chosenDevice(Ort::ConstSessionOptions session) {
  const std::string text = session.GetConfigEntryOrDefault((optionPrefix() + "device").c_str(), "0");
  const std::optional<int64_t> index = parseInteger(text);
  if (!(index >= 0))
    throw std::runtime_error(
        concat("the option device is ", quote(text), "; give an index from `kiln devices`"));
  return *index;
}

}  // namespace

Provider::Provider(Ort::ConstSessionOptions session, const OrtLogger* logger)
    : OrtEp{},
      logger_(logger),
      options_(compilerOptionsOf(session)),
      devices_(chosenDevice(session)),
      contexts_(session) {
  checkOptions(options_);
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept { return providerName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode** contexts) noexcept {
    return guarded([&] {
      std::vector<std::unique_ptr<FusedNode>> made;  // onnxruntime frees none of them if a later one fails.
      for (size_t i = 0; i < count; ++i) {
        const Ort::ConstNode fused(nodes[i]);
        const aot::Module module =
            static_cast<Provider*>(self)->compile(Ort::ConstGraph(graphs[i]), fused, contexts + i);
        made.push_back(std::make_unique<FusedNode>(module, fused));
      }
      for (size_t i = 0; i < count; ++i) results[i] = made[i].release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
  };
}

void Provider::log(OrtLoggingLevel level, const std::string& message) const {
  if (level >= logger_.GetLoggingSeverityLevel())
    logger_.LogMessage(level, "kiln", 0, providerName, message.c_str());
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) const {
  // onnxruntime offers the bodies of If and Loop first. Claiming their nodes would keep kiln from taking the
  // whole.
  if (graph.GetParentNode()) return;
  std::vector<Nodes> groups =
      findSupportedGroups(graph, options_, [&](Ort::ConstNode node, const std::string& reason) {
        if (!EpContexts::isKilns(node))
          log(ORT_LOGGING_LEVEL_INFO, concat("kiln leaves ", node.GetOperatorType(), ' ',
                                             quote(node.GetName()), " to other providers: ", reason));
      });
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    if (EpContexts::isKilns(node)) groups.push_back({node});
  }
  const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION,
                                    .drop_constant_initializers = true};
  for (const Nodes& group : groups) {
    const std::vector<const OrtNode*> nodes(group.begin(), group.end());
    Ort::ThrowOnError(
        Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
  }
}

aot::Module Provider::compile(Ort::ConstGraph graph, Ort::ConstNode fused, OrtNode** context) {
  const Nodes nodes = graph.GetNodes();
  if (EpContexts::isKilns(nodes.at(0))) return contexts_.load(graph, nodes[0], devices_);

  log(ORT_LOGGING_LEVEL_INFO, concat("kiln compiles ", nodes.size(), " nodes"));
  const Submodel model(graph, nodes, graph.GetOutputs());
  const kiln_source source = model.source();
  kiln_compilation* made = nullptr;
  if (kiln_compile(&source, options_.c_str(), &made) != KILN_OK)
    throw std::runtime_error(kiln_compile_last_error());
  const std::unique_ptr<kiln_compilation, void (*)(kiln_compilation*)> owner(made, kiln_compilation_free);
  for (const char* warning : std::span(made->warnings, made->warning_count))
    log(ORT_LOGGING_LEVEL_WARNING, warning);
  const std::string_view bundle(static_cast<const char*>(made->bundle), made->bundle_bytes);
  if (contexts_.areWanted()) *context = contexts_.save(graph, fused, bundle).release();
  return devices_.loadMemory(bundle);
}

}  // namespace kiln::provider
