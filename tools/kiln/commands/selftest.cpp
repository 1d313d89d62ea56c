#include "kiln/support/version.h"
#include "lib/report/json.h"
#include "lib/verify/runner.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {

int selftestCommand(const SelftestOptions& options, bool json) {
  const kiln_device_info device = describeDevice(options.targets.size() == 1 && options.targets[0] != "native"
                                                     ? deviceForTarget(options.targets[0], options.device)
                                                     : options.device);
  // Text is printed as it comes, so that it shows how far a driver got before a crash.
  const auto say = [&](const auto&... parts) {
    if (!json) printLine(parts...);
  };
  say("kiln ", version, " on ", device.name, " (", device.driver, "), with subgroups of ",
      device.subgroup_size);
  say("features: ", device.features);
  Json results = Json::array();
  int64_t failures = 0;
  runSelftest(options, [&](const SelftestResult& result) {
    const auto& [target, test, schedule, failure] = result;
    say(failure.empty() ? "ok    " : "FAIL  ", target, ", ", test, ": ", schedule,
        failure.empty() ? "" : "\n      ", failure);
    results.push_back({{"target", target},
                       {"test", test},
                       {"schedule", schedule},
                       {"failure", failure.empty() ? Json() : Json(failure)}});
    failures += failure.empty() ? 0 : 1;
  });
  say(failures, " of ", results.size(), " tests failed");
  if (json) {
    printLine(toText({{"kiln", version},
                      {"device", device.name},
                      {"driver", device.driver},
                      {"subgroup_size", device.subgroup_size},
                      {"features", split(device.features, ' ')},
                      {"failures", failures},
                      {"tests", results}}));
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace kiln::tool
