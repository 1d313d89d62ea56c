// Implements <kiln/compiler.h>. No exception leaves this file.
#include <algorithm>
#include <filesystem>

#include "kiln/compiler.h"
#include "lib/bundle/json_document.h"
#include "lib/compiler/job.h"
#include "lib/compiler/plugins.h"
#include "lib/report/measure.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

thread_local std::optional<Error> lastError;
/// It points into `lastError`, or to a literal, because reporting that memory has run out must need none.
thread_local const char* lastMessage = "";

/// Owns what the C struct points to.
struct OwnedCompilation : kiln_compilation {
  std::string bundleFile, onnxFile, dataFile, dataName, printed;
  Strings warningTexts, dataPaths;
  std::vector<const char*> warningPointers, dataPointers;
};

Request parseRequest(const char* options) {
  try {
    const JsonDocument strictlyParsed(options);  // The parser of settings would also accept YAML.
    Request request = requestIn(parseSettingsFile(options));
    for (const Option& option : optionTable()) {
      if ((option.traits & Option::Console) != 0 && request.whole.has(option.name))
        throw UsageError(quote(option.name), " is only for the executable, which prints; remove it");
    }
    return request;
  } catch (const Error& error) {
    throw UsageError("the options of kiln_compile: ", error.what());
  }
}

std::optional<ModelSource> sourceOf(const kiln_source* model, const Request& request) {
  if ((model != nullptr) == (request.whole.has("input_model") || !request.parts.empty()))
    throw UsageError("give the model either as the first argument, or as input_model or model_fusion");
  if (!model) return std::nullopt;
  if (!model->path == !model->data || (model->path && model->data_folder))
    throw UsageError("a kiln_source needs either a path alone, or data with an optional data_folder");
  if (model->path) return ModelSource{model->path};
  return ModelSource{fs::path(model->data_folder ? model->data_folder : "") / "<model in memory>",
                     Buffer::borrowing({static_cast<const char*>(model->data), model->bytes})};
}

std::string joined(const std::vector<Buffer>& pieces) {
  std::string bytes;
  for (const Buffer& piece : pieces) bytes += piece.view();
  return bytes;
}

std::unique_ptr<OwnedCompilation> compileForC(const kiln_source* model, const char* options) {
  const Request request = parseRequest(options ? options : "{}");
  const std::optional<ModelSource> source = sourceOf(model, request);
  prepare(request);
  auto owned = std::make_unique<OwnedCompilation>();
  Job job(request, source, /*writesByDefault=*/false,
          {.warn = [&](const std::string& text) { owned->warningTexts.push_back(text); },
           .print = [&](const std::string& line) { owned->printed += line + '\n'; }});
  if (std::ranges::any_of(job.models(),
                          [](const JobOptions& part) { return part.showsProgress.has_value(); }))
    throw UsageError("show_compilation_progress_bar is only for the executable, which prints; remove it");
  job.run({});
  job.write({});
  if (!job.passesChecks())
    throw Error(static_cast<ErrorKind>(KILN_ERROR_CHECK),
                concat("the check failed:\n", trim(owned->printed)));

  writeBundle(*job.result().bundle, [&](std::string_view piece) { owned->bundleFile += piece; });
  owned->onnxFile = joined(job.result().exported.model);
  owned->dataFile = joined(job.result().exported.data);
  owned->dataName = fs::path(job.options().exportPath + ".data").filename();
  for (const std::string& text : owned->warningTexts) owned->warningPointers.push_back(text.c_str());
  for (const ModelRecord& record : job.records())
    std::ranges::copy(record.dataFiles, std::back_inserter(owned->dataPaths));
  for (const std::string& path : owned->dataPaths) owned->dataPointers.push_back(path.c_str());
  static_cast<kiln_compilation&>(*owned) = {owned->bundleFile.data(),
                                            owned->bundleFile.size(),
                                            owned->onnxFile.data(),
                                            owned->onnxFile.size(),
                                            owned->dataFile.empty() ? nullptr : owned->dataFile.data(),
                                            owned->dataFile.size(),
                                            owned->dataName.c_str(),
                                            owned->warningPointers.data(),
                                            owned->warningPointers.size(),
                                            owned->printed.c_str(),
                                            owned->dataPointers.data(),
                                            owned->dataPointers.size()};
  return owned;
}

void checkSupport(const kiln_source* model, const char* options) {
  const Request request = parseRequest(options ? options : "{}");
  prepare(request);
  const Job job(request, sourceOf(model, request), /*writesByDefault=*/false, {});
  const auto lock = lockRegistries();
  for (const JobOptions& part : job.models()) importModel(part.model, part.import);
}

kiln_status keepCurrentError() noexcept {
  try {
    lastMessage = lastError.emplace(currentError()).what();
    return static_cast<kiln_status>(lastError->kind());
  } catch (...) {
    lastMessage = "out of memory";
    return KILN_ERROR_RESOURCE;
  }
}

}  // namespace
}  // namespace kiln

// NOLINTBEGIN(readability-identifier-naming): the C API's names
kiln_status kiln_compile(const kiln_source* model, const char* options, kiln_compilation** compilation) {
  try {
    if (!compilation) throw kiln::UsageError("the last argument of kiln_compile is NULL");
    *compilation = nullptr;
    *compilation = kiln::compileForC(model, options).release();
    return KILN_OK;
  } catch (...) {
    return kiln::keepCurrentError();
  }
}

kiln_status kiln_check_support(const kiln_source* model, const char* options) {
  try {
    kiln::checkSupport(model, options);
    return KILN_OK;
  } catch (...) {
    return kiln::keepCurrentError();
  }
}

void kiln_compilation_free(kiln_compilation* compilation) {
  delete static_cast<kiln::OwnedCompilation*>(compilation);
}

const char* kiln_compile_last_error() { return kiln::lastMessage; }
// NOLINTEND(readability-identifier-naming)
