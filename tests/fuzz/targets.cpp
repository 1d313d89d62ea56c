#include "targets.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "kiln/support/npy.h"
#include "lib/bundle/zip.h"
#include "lib/compiler/options/compiler_options.h"
#include "lib/config/assignments.h"
#include "lib/config/settings.h"
#include "lib/module/taichi.h"
#include "lib/plan/memory_plan.h"

namespace fuzz {
namespace {

using namespace kiln;

void expect(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

template <typename Parse>
bool takes(const Parse& parse) {
  try {
    parse();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return false;
  }
}

void parseAsSetting(const std::string& text) {
  const Setting setting = parseSetting(text);
  if (setting.kind == Setting::Kind::Word) return;
  // Words between commas make a list with no brackets, which may take one level of nesting too many with
  // them.
  const std::string written = toString(setting);
  takes([&] {
    expect(toString(parseSetting(toString(parseSetting(written)))) == toString(parseSetting(written)),
           "a setting reads back");
  });
}

bool runSettings(const std::string& text) {
  Strings ignored;
  takes([&] { parseCompilerOptions(regroupAssignments(split(text, '\n')), ignored); });
  takes([&] { parseInputShapes(regroupAssignments(split(text, '\n'))); });
  takes([&] { parseNames(text); });
  takes([&] { parseSettingsFile(text); });
  return takes([&] { parseAsSetting(text); });
}

/// Alone in its folder, so that external data can name nothing else.
class ScratchModel {
 public:
  ScratchModel() { std::filesystem::create_directories(folder_); }
  ~ScratchModel() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }
  std::string write(const std::string& bytes) const {
    std::filesystem::remove(folder_ /
                            "model.onnx");  // some file systems flush a file that is cut and rewritten
    std::ofstream(folder_ / "model.onnx", std::ios::binary) << bytes;
    return folder_ / "model.onnx";
  }

 private:
  std::filesystem::path folder_ = std::filesystem::temp_directory_path() / concat("kiln-fuzz-", getpid());
};

bool runImporter(const std::string& bytes) {
  static const ScratchModel scratch;
  const std::string path = scratch.write(bytes);
  takes([&] { outlineModel({path}); });
  return takes([&] { importModel({path}).ir->verify(); });
}

/// Files are given in a form that has no lengths or checksums: each is "\n--file--", its name, a line break
/// and its content.
std::map<std::string, Buffer> filesIn(std::string_view bytes) {
  constexpr std::string_view mark = "\n--file--";
  std::map<std::string, Buffer> files;
  for (size_t start = bytes.find(mark); start != std::string_view::npos;) {
    start += mark.size();
    const size_t end = bytes.find(mark, start);
    const std::string_view file = bytes.substr(start, end - start);
    const size_t nameEnd = std::min(file.find('\n'), file.size());
    files[std::string(file.substr(0, std::min<size_t>(nameEnd, 255)))] =
        Buffer(std::string(file.substr(std::min(nameEnd + 1, file.size()))));
    start = end;
  }
  return files;
}

Bundle writtenAndRead(const Bundle& bundle) {
  std::string bytes;
  writeBundle(bundle, [&](std::string_view piece) { bytes += piece; });
  return readBundle(Buffer(bytes));
}

bool runBundle(const std::string& bytes) {
  std::string archive = isZip(Buffer::borrowing(bytes)) ? bytes : "";
  if (archive.empty()) {
    std::vector<ZipEntry> entries;
    for (const auto& [name, content] : filesIn(bytes)) entries.push_back({name, {content}});
    writeZip(entries, [&](std::string_view piece) { archive += piece; });
  }
  return takes([&] {
    const Bundle bundle = readBundle(Buffer(archive));
    expect(writtenAndRead(bundle).signatures().size() == bundle.signatures().size(), "a bundle reads back");
    for (const Plan& plan : bundle.plans) {
      SizeValues sizes;
      for (const Expr& size : plan.tensorBytes)
        forEachVariable(size, [&](const Atom& atom) { sizes[atom.name] = 3; });
      const MemoryPlan memory = planMemory(plan, sizes);
      expect(memory.liveBytes <= memory.arenaBytes, "the live tensors fit the arena");
    }
  });
}

bool runTaichi(const std::string& bytes) {
  const std::map<std::string, Buffer> files = filesIn(bytes);
  const auto fileNamed = [&](const std::string& name) {
    return files.contains(name) ? std::optional(files.at(name)) : std::nullopt;
  };
  return takes([&] { writtenAndRead(module::importTaichi(fileNamed, [](const std::string&) {})); });
}

bool runNpy(const std::string& bytes) {
  return takes([&] {
    const Array array = decodeNpy(Buffer(bytes));
    const Array again = decodeNpy(Buffer(encodeNpy(array)));
    expect(again.shape() == array.shape() && again.bytes().view() == array.bytes().view(),
           "an array reads back");
  });
}

}  // namespace

const std::string& targetName() {
  static const std::string name = std::getenv("KILN_FUZZ_TARGET") ? std::getenv("KILN_FUZZ_TARGET") : "";
  return name;
}

bool runTarget(std::string_view bytes) {
  static const std::map<std::string, bool (*)(const std::string&)> targets{{"settings", runSettings},
                                                                           {"importer", runImporter},
                                                                           {"bundle", runBundle},
                                                                           {"taichi", runTaichi},
                                                                           {"npy", runNpy}};
  return targets.at(targetName())(std::string(bytes));
}

}  // namespace fuzz
