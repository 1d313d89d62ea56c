// One conversion, from the text of its options to its files. The command line and kiln_compile both use it.
#pragma once

#include "lib/compiler/compile.h"
#include "lib/config/request.h"

namespace kiln {

struct TrialRun;

/// Refuses unsupported options, and loads the plugins that the request names.
void prepare(const Request& request);

class Job {
 public:
  /// The request must have been prepared, and must outlive the job. See `readOptions` for `model` and
  /// `writesByDefault`. Throws UsageError before any model is read.
  Job(const Request& request, const std::optional<ModelSource>& model, bool writesByDefault,
      Listener listener);

  bool isFusion() const { return !request_.parts.empty(); }
  const JobOptions& options() const { return whole_; }
  const std::vector<JobOptions>& models() const { return models_; }

  void run(const ProgressSink& progress);
  bool passesChecks() const;
  /// With model_fusion, this is the joint bundle and export.
  const Compilation& result() const { return results_.back(); }
  const std::vector<ModelRecord>& records() const { return records_; }
  Phases& phases() { return phases_; }

  /// Writes all the files or none, and returns their paths. After a failed check it writes only the reports.
  Strings write(const std::vector<TrialRun>& runs);

 private:
  void chooseJointOpset();
  void addOutputs(OutputFiles& files) const;

  const Request& request_;
  Listener listener_;
  JobOptions whole_;
  std::vector<JobOptions> models_;
  Phases phases_;
  std::vector<Compilation> results_;  ///< It has one for each model, and then one for their fusion.
  std::vector<ModelRecord> records_;
};

/// Call it in a catch block. It turns whatever was thrown into an Error.
Error currentError();

}  // namespace kiln
