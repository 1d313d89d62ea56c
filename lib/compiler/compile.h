// The compiler's entry point. It imports, transforms, exports, tunes, compiles and checks one model.
#pragma once

#include "lib/compiler/options/options.h"
#include "lib/compiler/phases.h"
#include "lib/onnx/export.h"
#include "lib/report/record.h"
#include "lib/tune/tuning_file.h"

namespace kiln {

/// It shares the weights of its source, so a model that is borrowed from memory must outlive it.
struct Compilation {
  std::optional<Bundle> bundle;  ///< A check makes one even if the options do not ask for it.
  Export exported;
  std::unique_ptr<Ir> ir;  ///< The graph that both were made from.
  Tuning tuning;
  ModelRecord record;  ///< A failed check does not throw, so see `record.passesChecks()`.
};

/// Writes no files but those of `dumpDirectory` and the kernel cache. Any number of threads may call it at
/// once. Throws Error.
Compilation compile(
    const ModelSource& model, const CompileOptions& given, const Listener& listener = {},
    const std::function<void(Phase)>& begin = [](Phase) {});

/// Throws UsageError if options contradict each other or name what does not exist. `compile` does this too.
void checkOptions(const CompileOptions& options);

/// Adds the export at `path`, and its external data if it has any.
void addExport(const Export& exported, const std::string& path, OutputFiles& files);

}  // namespace kiln
