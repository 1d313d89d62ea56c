#include "tools/kiln/options/help.h"

#include <algorithm>

#include "lib/compiler/options/compiler_options.h"
#include "lib/config/option_table.h"

namespace kiln::tool {
namespace {

constexpr const char* examples = R"(
Examples:
  kiln --input_model model.onnx --output_dir out --export_bundle --target native
  kiln -i bert.onnx --input_shape ids=1,128 --precision fp16 --check --report report.html
  kiln run out/executable.kiln --input_dir inputs --output_dir results

Exit codes: 1 a comparison failed, 2 wrong command line, 3 bad input file, 4 device, disk or memory,
5 a fault in kiln or in a plugin.
)";

/// Options under a heading. Those with no meaning of their own are only listed.
struct Section {
  std::string title;
  std::vector<std::pair<std::string, std::string>> entries{};
};

std::string usageOf(const Option& option) {
  Words flags{flagFor(option.name)};
  for (const std::string& alias : option.aliases)
    flags.insert(alias.size() == 1 ? flags.begin() : flags.end(), flagFor(alias));
  const bool takesSeveral = option.form == Option::Form::Paths || option.form == Option::Form::Assignments;
  return join(flags) +
         (option.placeholder.empty() ? "" : concat(' ', option.placeholder, takesSeveral ? " ..." : ""));
}

std::vector<Section> allSections() {
  std::vector<Section> sections;
  const auto add = [&](const std::string& title, const std::string& usage, const std::string& meaning) {
    if (sections.empty() || sections.back().title != title) sections.push_back({title});
    sections.back().entries.emplace_back(usage, meaning);
  };
  for (const Option& option : optionTable()) add(option.group, usageOf(option), option.meaning);
  for (const CompilerOption& option : compilerOptionTable())
    add(option.meaning.empty() ? "Compiler options that have no effect" : "Compiler options", option.key,
        option.meaning);
  // What works comes first.
  std::ranges::stable_partition(
      sections, [](const Section& section) { return section.title.find(" that ") == std::string::npos; });
  return sections;
}

std::string wrapped(const Section& section, const std::string& indent, const std::string& mark) {
  constexpr size_t width = 110;
  Words lines{indent};
  for (const auto& [usage, meaning] : section.entries) {
    if (lines.back().size() + usage.size() > width) lines.push_back(indent);
    lines.back() += concat(lines.back() == indent ? "" : " ", mark, usage, mark);
  }
  return join(lines, "\n") + '\n';
}

std::string toText(const Section& section) {
  constexpr size_t column = 36;
  std::string text = concat('\n', section.title, ":\n");
  if (section.entries[0].second.empty()) return text + wrapped(section, "  ", "");
  for (const auto& [usage, meaning] : section.entries) {
    text += concat(
        "  ", usage,
        usage.size() < column ? std::string(column - usage.size(), ' ') : '\n' + std::string(column + 2, ' '),
        meaning, '\n');
  }
  return text;
}

}  // namespace

std::string helpText(const std::vector<Subcommand>& subcommands, bool isComplete) {
  std::vector<Section> sections{{"Common options"}};
  if (isComplete) sections = allSections();
  for (const Option& option : optionTable()) {
    if (!isComplete && (option.traits & Option::Brief) != 0)
      sections[0].entries.emplace_back(usageOf(option), option.meaning);
  }
  Section& commands = sections.emplace_back("Subcommands, each with its own --help");
  for (const Subcommand& command : subcommands) commands.entries.emplace_back(command.name, command.meaning);
  sections.push_back({"Help",
                      {{"--help_all", "Every option, with PopRT's"},
                       {"--print_completion bash|zsh", "A script for the shell to source"},
                       {"-v, --version", "The version"}}});
  std::string text =
      "Compiles ONNX models into bundles of GPU kernels, and runs them.\n\n"
      "Usage: kiln --input_model FILE [OPTIONS]\n       kiln SUBCOMMAND [OPTIONS]\n";
  for (const Section& section : sections) text += toText(section);
  return text + examples;
}

std::string optionsPage() {
  std::string text =
      "# Options\n\n<!-- Made by `kiln --help_markdown > docs/options.md`. -->\n\n"
      "Every option of a conversion. [Command line](command-line.md) says how to write their values.\n";
  for (const Section& section : allSections()) {
    text += concat("\n## ", section.title, "\n\n");
    if (section.entries[0].second.empty()) {
      text += wrapped(section, "", "`");
      continue;
    }
    text +=
        concat("| Option | ", section.title.ends_with("refused") ? "Instead" : "Meaning", " |\n|---|---|\n");
    for (const auto& [usage, meaning] : section.entries)
      text += concat("| `", usage, "` | ", meaning, " |\n");
  }
  return text;
}

std::string completionScript(const std::string& shell, const std::vector<Subcommand>& subcommands) {
  if (shell != "bash" && shell != "zsh")
    throw UsageError("--print_completion: expected bash or zsh, not ", quote(shell));
  Words flags{"--help", "--help_all", "--print_completion", "--version"};
  for (const Option& option : optionTable()) {
    if (option.support == Support::Works) flags.push_back(flagFor(option.name));
  }
  Words names;
  std::string cases;
  for (const Subcommand& command : subcommands) {
    names.push_back(command.name);
    cases += concat("    ", command.name, ") flags='", join(command.flags, " "), "' ;;\n");
  }
  const bool isBash = shell == "bash";
  const std::string body =
      concat("  case \"$first\" in\n", cases, "    *) flags='", join(flags, " "),
             "' ;;\n  esac\n  case \"$previous\" in\n",
             "    --target) choices='desktop mobile portable webgpu cpu native' ;;\n",
             "    --precision) choices='", trim(join(precisionNames, " ")), "' ;;\n",
             "    --logging_level) choices='DEBUG INFO WARNING ERROR CRITICAL' ;;\n",
             "    --print_completion) choices='bash zsh' ;;\n",
             "    *) if [[ $current == -* ]]; then choices=$flags; elif ((position == 1)); then choices='",
             join(names, " "), "'; fi ;;\n  esac\n");
  if (isBash) {
    return concat(
        "_kiln() {\n  local position=$COMP_CWORD first=${COMP_WORDS[1]} flags choices=\n",
        "  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n", body,
        "  COMPREPLY=($(compgen -W \"$choices\" -- \"$current\"))\n}\ncomplete -o default -F _kiln kiln\n");
  }
  return concat(
      "#compdef kiln\n_kiln() {\n  local position=$((CURRENT - 1)) first=${words[2]} flags choices=\n",
      "  local current=${words[CURRENT]} previous=${words[CURRENT - 1]}\n", body,
      "  if [[ -n $choices ]]; then compadd -- ${=choices}; else _files; fi\n}\n",
      "if [[ ${funcstack[1]} == _kiln ]]; then _kiln \"$@\"; else compdef _kiln kiln; fi\n");
}

}  // namespace kiln::tool
