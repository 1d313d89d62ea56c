#include "lib/report/json.h"
#include "lib/verify/runner.h"
#include "tools/kiln/commands/commands.h"
#include "tools/kiln/console.h"

namespace kiln::tool {

int devicesCommand(bool json) {
  describeDevice(0);  // This fails, with advice, if there is no device.
  size_t count = 0;
  throwIfFailed(kiln_device_count(&count));
  Json list = Json::array();
  std::vector<Words> rows{{"index", "name", "kind", "driver", "targets"}};
  for (size_t index = 0; index < count; ++index) {
    const kiln_device_info device = describeDevice(index);
    list.push_back({{"index", index},
                    {"name", device.name},
                    {"kind", device.kind},
                    {"driver", device.driver},
                    {"fallback", device.is_fallback != 0},
                    {"subgroup_size", device.subgroup_size},
                    {"features", split(device.features, ' ')},
                    {"targets", targetsOf(index)}});
    rows.push_back({concat(index), device.name,
                    concat(device.kind, device.is_fallback != 0 ? " (built in)" : ""), device.driver,
                    join(targetsOf(index))});
  }
  if (json) {
    printLine(toText(list));
  } else {
    printTable(rows);
  }
  return 0;
}

}  // namespace kiln::tool
