// --report. docs/reports.md has the schema.
#pragma once

#include "lib/compiler/phases.h"
#include "lib/config/request.h"
#include "tools/kiln/poprt/trial_run.h"

namespace kiln::tool {

/// Throws UsageError unless the path says which kind of report it is for.
bool isPagePath(const std::string& path);

/// `runs` has one for each model, or none.
Json makeReport(const Request& request, const Conversion& conversion, const std::vector<TrialRun>& runs,
                const Phases& phases);

/// The report as one HTML page, with no scripts and nothing to fetch.
std::string renderPage(const Json& report);

}  // namespace kiln::tool
