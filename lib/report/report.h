// Implements --report. docs/reports.md has the schema.
#pragma once

#include "lib/config/request.h"
#include "lib/report/measure.h"
#include "lib/report/record.h"

namespace kiln {

/// Returns whether the path is for HTML rather than JSON. Throws UsageError if it is for neither.
bool isPagePath(const std::string& path);

/// `runs` is empty, or has one entry for each model. The caller adds the member "timings".
Json makeReport(const Request& request, const std::vector<ModelRecord>& models,
                const std::optional<Bundle>& whole, const std::vector<TrialRun>& runs,
                const MessageSink& warn);

/// Draws the report as one HTML page, with no scripts and nothing to fetch.
std::string renderPage(const Json& report);

}  // namespace kiln
