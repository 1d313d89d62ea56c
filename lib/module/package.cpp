#include "lib/module/package.h"

#include <filesystem>

#include "kiln/support/version.h"
#include "lib/bundle/manifest.h"
#include "lib/bundle/merge.h"
#include "lib/bundle/zip.h"
#include "lib/compiler/compile.h"
#include "lib/compiler/plugins.h"
#include "lib/module/description.h"
#include "lib/module/graphs.h"
#include "lib/module/taichi.h"
#include "lib/module/user_kernels.h"
#include "lib/support/error_context.h"

namespace kiln::module {
namespace {

namespace fs = std::filesystem;

bool isPackaged(const std::string& path) { return fs::is_directory(path) || isZip(Buffer::ofFile(path)); }

/// Reads the options that a description gives one of its models.
CompileOptions optionsFrom(const Setting& setting, const Target& target) {
  const auto words = [&](const char* key) {
    Strings assignments;
    for (const auto& [name, value] : entriesOf(setting, key)) {
      Strings parts;
      for (const Setting& item : itemsOf(*value)) parts.push_back(wordOf(item));
      assignments.push_back(concat(name, '=', join(parts, ",")));
    }
    return assignments;
  };
  CompileOptions options;
  options.targets = {target.name};
  options.makesExport = false;
  options.cachesKernels = true;
  if (const Setting* format = find(setting, "precision"))
    options.precision.format = parsePrecision(wordOf(*format));
  options.import.inputShapes = parseInputShapes(words("input_shape"));
  for (const auto& [input, output] : entriesOf(setting, "state"))
    options.states.push_back({input, wordOf(*output)});
  return options;
}

class Packager {
 public:
  Packager(const Target& target, const Listener& listener) : target_(target), listener_(listener) {
    bundle_.producer = concat("kiln ", version);
    bundle_.target = target.name;
    if (target.language == ShaderLanguage::Wgsl) bundle_.needs = target.baseNeeds();
  }

  void addInput(const std::string& path) {
    const std::string extension = lowerCase(fs::path(path).extension().string());
    if (isPackaged(path)) {
      add(path, readPackaged(path), "");
    } else if (extension == ".onnx") {
      addModel(fs::path(path).stem(), path, {});
    } else if (extension == ".tcm" || extension == ".kiln") {
      throw InputError(quote(path), " is not a ZIP archive; copy or make it again");
    } else {
      const Setting description = readSettingsFile(path);
      try {
        addDescription(description, path);
      } catch (const Error& error) {
        throw InputError(quote(path), ": ", error.what());
      }
    }
  }

  const Bundle& bundle() const { return bundle_; }

 private:
  /// Reads a bundle or a Taichi module.
  Bundle readPackaged(const std::string& path) const {
    const bool isFolder = fs::is_directory(path);
    const Buffer archive = isFolder ? Buffer() : Buffer::ofFile(path);
    return withContext(quote(path), [&] {
      if (!isFolder && !isZip(archive)) throw InputError("it is neither a Taichi module nor a bundle");
      if (!isFolder && !readZip(archive, manifest::isItsName).empty())
        return readVariantFor(archive, target_.name);
      const auto entries = isFolder ? std::map<std::string, Buffer>() : readZip(archive);
      const auto fileNamed = [&](const std::string& name) -> std::optional<Buffer> {
        if (entries.contains(name)) return entries.at(name);
        if (isFolder && fs::exists(fs::path(path) / name)) return Buffer::ofFile(fs::path(path) / name);
        return std::nullopt;
      };
      Bundle imported = importTaichi(fileNamed, listener_.inform);
      for (const Kernel& kernel : imported.namedKernels)
        target_.requireGlsl("the Taichi kernel " + quote(kernel.signature.name));
      return imported;
    });
  }

  void add(const std::string& path, Bundle part, const std::string& prefix) {
    withContext(quote(path), [&] {
      if (part.isForWebGpu() != bundle_.isForWebGpu())
        throw InputError("it is for the target ", part.target, "; make it again with --target ",
                         target_.name);
      target_.checkNeeds(part.needs);
      merge(std::move(part), prefix, bundle_);
    });
  }

  void addModel(const std::string& name, const std::string& path, const Setting& setting) {
    Bundle part;
    if (isPackaged(path)) {
      part = readPackaged(path);
      if (part.plans.size() != 1 || part.signatures().size() != 1 || setting.keys.size() > 1)
        throw errorAt(
            setting,
            "a model from a bundle must be alone in it, and takes no options; list others under 'imports'");
    } else {
      part = *compile({path}, optionsFrom(setting, target_), {.warn = listener_.warn}).bundle;
    }
    part.plans[0].name = name;
    add(path, std::move(part), "");
  }

  void addDescription(const Setting& description, const std::string& path) {
    allowKeys(description, {"imports", "models", "fields", "kernels", "graphs"});
    const auto fileOf = [&](const Setting& entry, const Strings& keys) -> std::string {
      if (entry.kind == Setting::Kind::Map) allowKeys(entry, keys);
      if (entry.kind == Setting::Kind::Map && !find(entry, "file")) throw errorAt(entry, "'file' is missing");
      return fs::path(path).parent_path() / wordOf(find(entry, "file") ? *find(entry, "file") : entry);
    };
    for (const Setting& entry :
         itemsOf(find(description, "imports") ? *find(description, "imports") : Setting())) {
      const std::string file = fileOf(entry, {"file", "prefix"});
      add(file, readPackaged(file), find(entry, "prefix") ? wordOf(*find(entry, "prefix")) : "");
    }
    for (const auto& [name, entry] : entriesOf(description, "models"))
      addModel(name, fileOf(*entry, {"file", "input_shape", "precision", "state"}), *entry);
    merge(compileUserKernels(description, path, target_), "", bundle_);
    for (const auto& [name, entry] : entriesOf(description, "graphs"))
      bundle_.graphs.push_back(parseGraph(name, *entry, bundle_));
    checkNamesDiffer(bundle_);
  }

  const Target& target_;
  const Listener& listener_;
  Bundle bundle_;
};

}  // namespace

void package(const PackageOptions& options, const Listener& listener) {
  loadPlugins(options.plugins);
  Bundle bundle;
  for (const std::string& target : options.targets) {
    Packager packager(targetNamed(target), listener);
    for (const std::string& path : options.inputs) packager.addInput(path);
    bundle.addVariant(packager.bundle());
  }
  if (bundle.signatures().empty() && bundle.fields.empty())
    throw InputError("there is no model, kernel, graph or field in ", quote(join(options.inputs)));

  OutputFiles files;
  files.add(options.output, [&](const ByteSink& sink) { writeBundle(bundle, sink); });
  files.commit();
  listener.inform(concat("models: ", bundle.plans.size(), ", kernels: ", bundle.namedKernels.size(),
                         ", graphs: ", bundle.graphs.size(), ", fields: ", bundle.fields.size(),
                         ", for the target ", join(options.targets, ",")));
}

}  // namespace kiln::module
