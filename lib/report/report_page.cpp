#include <algorithm>
#include <set>

#include "lib/report/describe.h"
#include "lib/report/html.h"
#include "lib/report/report.h"
#include "lib/support/numbers.h"

namespace kiln {
namespace {

using html::element;
using html::Markup;
using html::Row;
using html::table;

constexpr const char* head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: light-dark(#1d2430, #e4e8ef); --faint: light-dark(#5d6778, #9aa4b5);
  --line: light-dark(#dde2ea, #343b48); --mark: light-dark(#2f6fb7, #6aa7ea); --bad: light-dark(#b3261e, #ff8a80) }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin: 2.2rem 0 .4rem }
h1, h2, td, p { overflow-wrap: anywhere } p { color: var(--faint); margin: .3rem 0 .6rem }
.scroll { overflow-x: auto } table { border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: .2rem 1.2rem .2rem 0; border-bottom: 1px solid var(--line) }
th { color: var(--faint); font-weight: 600 } td:first-child { min-width: 7rem }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.bad { color: var(--bad); font-weight: 600 } .same { color: var(--faint) } .word { white-space: nowrap }
.bar { display: block; height: .7em; margin-top: .4em; background: var(--mark) }
svg { width: 100%; height: auto } svg text { fill: var(--faint); font-size: 13px } svg line { stroke: var(--line) }
rect { fill: var(--mark); fill-opacity: .65; stroke: Canvas; stroke-width: .5 } rect:hover { fill-opacity: 1 }
svg .peak { stroke: var(--ink); stroke-dasharray: 5 4 }
</style>
)";

std::string textOf(const Json& value) {
  if (!value.is_array())
    return value.is_string() ? value.get<std::string>() : value.is_null() ? "-" : value.dump();
  Strings parts;
  for (const Json& item : value) parts.push_back(textOf(item));
  return join(parts);
}

std::string decimal(const Json& value, int decimals, double unit = 1) {
  return value.is_null() ? "-" : withDecimals(value.get<double>() / unit, decimals);
}

std::string bytesOf(const Json& value) { return value.is_null() ? "-" : describeBytes(value.get<int64_t>()); }
Markup styled(const char* style, const Markup& content) {
  return element("span", content, {{"class", style}});
}

Markup section(const std::string& title, const std::string& note, const Markup& content) {
  Markup result = element("h2", title);
  if (!note.empty()) result += element("p", note);
  return element("section", result += content);
}

std::vector<Json> entriesOf(const Json& list, size_t model) {
  std::vector<Json> entries;
  std::ranges::copy_if(list, std::back_inserter(entries),
                       [&](const Json& entry) { return entry["model"] == model; });
  return entries;
}

/// Returns the `count` entries with the largest `key`, the largest first.
std::vector<Json> largest(const Json& list, const char* key, size_t count) {
  std::vector<Json> entries(list.begin(), list.end());
  std::ranges::stable_sort(entries, std::greater(), [&](const Json& entry) {
    return entry[key].is_null() ? 0 : entry[key].get<double>();
  });
  entries.resize(std::min(entries.size(), count));
  return entries;
}

Markup operatorSection(const std::vector<Json>& checkpoints) {
  Strings headings{"Operator"};
  std::set<std::string> types;
  Row totals{element("b", "All")};
  for (const Json& checkpoint : checkpoints) {
    headings.push_back('#' + textOf(checkpoint["name"]));
    const auto counts = checkpoint["operators"].get<OperatorCounts>();
    for (const auto& [type, count] : counts) types.insert(type);
    totals.push_back(element("b", concat(totalOf(counts))));
  }
  std::vector<Row> rows{totals};
  for (const std::string& type : types) {
    rows.push_back({styled("word", type)});
    int64_t previous = -1;
    for (const Json& checkpoint : checkpoints) {
      const int64_t count = checkpoint["operators"].value(type, int64_t{0});
      rows.back().push_back(styled(count == previous ? "same" : "", concat(count)));
      previous = count;
    }
  }
  return section("Operators at each checkpoint", "", table(headings, rows));
}

Markup transformSection(const std::vector<Json>& steps) {
  std::vector<Row> rows;
  for (const Json& step : steps) {
    Strings changes;
    for (const auto& [type, change] : step["changes"].items())
      changes.push_back(concat(type, change > 0 ? " +" : " ", change.dump()));
    Markup what = textOf(step["description"]);
    if (!step["passes"].empty()) what += styled("same", ": " + textOf(step["passes"]));
    rows.push_back({what, join(changes),
                    concat(textOf(step["operators_before"]), " → ", textOf(step["operators_after"])),
                    decimal(step["ms"], 1)});
  }
  return section("What changed", rows.empty() ? "Nothing." : "",
                 rows.empty() ? "" : table({"Step", "Changes", "#Operators", "#ms"}, rows));
}

Markup checkSection(const std::vector<Json>& checks) {
  std::vector<Row> rows;
  for (const Json& check : checks) {
    rows.push_back({textOf(check["output"]),
                    check["passed"] == true ? "ok" : styled("bad", "mismatch " + textOf(check["fault"])),
                    decimal(check["error"], 7), decimal(check["tolerance"], 7), decimal(check["cosine"], 6)});
  }
  return rows.empty()
             ? ""
             : section("Checks", "",
                       table({"Output", "Result", "#Relative error", "#Tolerance", "#Cosine"}, rows));
}

Markup memoryPicture(const Json& memory) {
  constexpr double left = 80;
  constexpr double top = 12;
  constexpr double width = 910;
  constexpr double height = 260;
  double duration = 1;
  for (const Json& tensor : memory["tensors"]) duration = std::max(duration, tensor["until"].get<double>());
  const double arena = std::max(memory["activation_bytes"].get<double>(), 1.0);
  const auto at = [](double place) { return withDecimals(place, 2); };
  const auto level = [&](double bytes) { return top + height * (1 - bytes / arena); };
  const auto rule = [&](double bytes, const char* style) {
    return element("line", "",
                   {{"x1", at(left)},
                    {"x2", at(left + width)},
                    {"y1", at(level(bytes))},
                    {"y2", at(level(bytes))},
                    {"class", style}});
  };
  const auto label = [&](const std::string& text, double x, double y, const char* anchor) {
    return element("text", text, {{"x", at(x)}, {"y", at(y)}, {"text-anchor", anchor}});
  };
  Markup shapes;
  for (const double bytes : {0.0, arena / 2, arena})
    (shapes += rule(bytes, "")) +=
        label(describeBytes(static_cast<int64_t>(bytes)), left - 8, level(bytes) + 4, "end");
  for (const Json& tensor : largest(memory["tensors"], "bytes", 3000)) {
    const double from = tensor["from"];
    const double bytes = tensor["bytes"];
    shapes +=
        element("rect", element("title", concat(textOf(tensor["label"]), ": ", bytesOf(tensor["bytes"]))),
                {{"x", at(left + width * from / duration)},
                 {"y", at(level(tensor["offset"].get<double>() + bytes))},
                 {"width", at(width * (tensor["until"].get<double>() - from) / duration)},
                 {"height", at(height * bytes / arena)}});
  }
  shapes += rule(memory["peak_live_bytes"], "peak");
  shapes += label("inputs", left, top + height + 20, "start");
  shapes += label(concat(withDecimals(std::max(duration - 2, 0.0), 0), " steps →"), left + width / 2,
                  top + height + 20, "middle");
  shapes += label("outputs", left + width, top + height + 20, "end");
  return element("svg", shapes,
                 {{"viewBox", "0 0 1000 300"},
                  {"role", "img"},
                  {"aria-label", "The place and the lifetime of each tensor"}});
}

Markup memorySection(const Json& memory) {
  Strings sizes;
  for (const auto& [name, value] : memory["sizes"].items())
    sizes.push_back(concat(name, " = ", value.dump()));
  return section(
      "Memory plan",
      concat("Activations take ", bytesOf(memory["activation_bytes"]),
             sizes.empty() ? "" : " at " + join(sizes),
             ". The dashed line is the most that is live at once, ", bytesOf(memory["peak_live_bytes"]),
             ". Each box is a tensor: its place, and how long it lives."),
      memoryPicture(memory));
}

Markup profileSection(const Json& profile) {
  constexpr size_t mostRows = 100;
  const Json& run = profile["run"];
  const char* key = run.is_null() ? "operations" : "ms";
  const std::vector<Json> steps = largest(profile["steps"], key, mostRows);
  std::vector<Row> rows;
  for (const Json& step : steps) {
    const double share =
        step[key].is_null() || step[key] == 0 ? 0 : step[key].get<double>() / steps[0][key].get<double>();
    Row& row = rows.emplace_back(Row{textOf(step["label"]), styled("word", textOf(step["schedule"])),
                                     decimal(step["operations"], 3, 1e6), bytesOf(step["bytes"])});
    if (!run.is_null())
      row.insert(row.end(), {decimal(step["gflops"], 1), decimal(step["gigabytes_per_second"], 1),
                             decimal(step["ms"], 3)});
    row.push_back(element(
        "span", "", {{"class", "bar"}, {"style", concat("width:", withDecimals(share * 7, 2), "rem")}}));
  }
  Strings headings{"Computes", "Schedule", "#MFLOP", "#Traffic"};
  if (!run.is_null()) headings.insert(headings.end(), {"#GFLOP/s", "#GB/s", "#ms"});
  headings.emplace_back(run.is_null() ? "Work" : "Time");
  const std::string note = run.is_null() ? "By arithmetic. Add --run for times."
                                         : concat("A run takes ", decimal(run["latency_ms"]["median"], 2),
                                                  " ms on ", textOf(run["device"]), '.');
  return section("Kernel profile",
                 note + (steps.size() < profile["steps"].size()
                             ? concat(" These are the costliest of ", profile["steps"].size(), '.')
                             : ""),
                 table(headings, rows));
}

Markup sourceSections(const Json& report) {
  std::vector<Row> inputs;
  for (const Json& input : report["inputs"])
    inputs.push_back({textOf(input["role"]), textOf(input["path"]), bytesOf(input["bytes"]),
                      element("code", textOf(input["sha256"]))});
  std::vector<Row> options;
  for (const auto& [name, value] : report["options"].items())
    options.push_back({styled("word", flagFor(name)), textOf(value)});
  std::vector<Row> timings;
  for (const auto& [name, time] : report["timings"].items())
    timings.push_back({name.substr(0, name.rfind('_')), decimal(time, 1)});
  Markup result = section("Inputs", "", table({"Role", "Path", "#Size", "SHA-256"}, inputs));
  result += section("Options", "", table({"Flag", "Value"}, options));
  return result += section("Conversion time", "", table({"Phase", "#ms"}, timings));
}

Markup summaryOf(const Json& report) {
  const Json& bundle = report["bundle"];
  Markup summary = textOf(report["producer"]) + ". ";
  if (report["passed"] == false) summary += styled("bad", "A check failed, so no model was written. ");
  return summary += bundle.is_null()
                        ? "Add --export_bundle or --run for the memory plan and the kernels."
                        : concat(report["kernels"].size(), " kernels and ", bytesOf(bundle["weight_bytes"]),
                                 " of weights, for the target ", textOf(bundle["target"]), '.');
}

}  // namespace

std::string renderPage(const Json& given) {
  // Writing and parsing it makes all text valid UTF-8, and turns NaN and infinity into null.
  const Json report = Json::parse(toText(given));
  const Json& models = report["models"];
  const auto nameOfModel = [&](size_t index) {
    const std::string path = models[index]["path"];
    return path.substr(path.rfind('/') + 1);
  };
  const std::string title = models.size() == 1 ? nameOfModel(0) : concat(models.size(), " models");
  Markup body = element("h1", title) += element("p", summaryOf(report));
  for (size_t model = 0; model < models.size(); ++model) {
    if (models.size() > 1) body += element("h1", concat("graph", model, ": ", nameOfModel(model)));
    body += checkSection(entriesOf(report["checks"], model));
    body += operatorSection(entriesOf(report["checkpoints"], model));
    body += transformSection(entriesOf(report["transforms"], model));
    for (const Json& memory : entriesOf(report["memory"], model)) body += memorySection(memory);
    for (const Json& profile : entriesOf(report["profiles"], model)) body += profileSection(profile);
  }
  body += sourceSections(report);
  return concat(head, element("title", title + " · kiln report").source, "</head>\n",
                element("body", body).source, "</html>\n");
}

}  // namespace kiln
