#include <algorithm>

#include "kiln/support/error.h"
#include "kiln/support/parallel.h"
#include "lib/bundle/decode.h"
#include "lib/bundle/json_document.h"
#include "lib/bundle/spirv_deltas.h"
#include "lib/bundle/zip.h"

namespace kiln {
namespace {

using namespace manifest;
using Entries = std::map<std::string, Buffer>;

/// Reads what the variants need, and the blobs.
Entries readEntries(const Buffer& file, const std::vector<const Json*>& variants) {
  std::set<std::string> needed{weightsFileName};
  for (const Json* variant : variants) {
    for (const Json& kernel : variant->at("kernels")) {
      needed.insert(kernel.at("file").get<std::string>());
      if (kernel.contains("with_matrices"))
        needed.insert(kernel.at("with_matrices").at("file").get<std::string>());
    }
  }
  Entries entries = readZip(
      file, [&](const std::string& name) { return needed.contains(name) || name.starts_with(blobFolder); });
  std::vector<Buffer*> kernels;
  for (auto& [name, bytes] : entries) {
    if (name.ends_with(deltasExtension) && !name.starts_with(blobFolder)) kernels.push_back(&bytes);
  }
  forEachInParallel(kernels.size(), [&](size_t i) { *kernels[i] = fromDeltas(*kernels[i]); });
  return entries;
}

Buffer entryNamed(const Entries& entries, const std::string& name) {
  const auto found = entries.find(name);
  if (found == entries.end()) throw InputError("it holds no ", quote(name));
  return found->second;
}

DeviceNeeds decodeNeeds(const Json& json) {
  DeviceNeeds needs;
  json.at("features").get_to(needs.features);
  json.at("limits").get_to(needs.limits);
  json.at("subgroup_size").get_to(needs.subgroupSize);
  return needs;
}

SecondForm decodeSecondForm(const Json& json, const Entries& entries) {
  return {json.at("tile").get<std::array<int64_t, 3>>(), json.at("workgroup_size").get<uint16_t>(),
          decodeNeeds(json.at("needs")), entryNamed(entries, json.at("file").get<std::string>())};
}

MatrixLayout decodeLayout(const Json& json) {
  MatrixLayout layout;
  for (const auto& [key, member] : layoutKeys) json.at(key).get_to(layout.*member);
  return layout;
}

WeightPart decodePart(const Json& json, const Buffer& stored) {
  WeightPart part{stored.slice(json.at("offset").get<size_t>(), json.at("bytes").get<size_t>())};
  if (json.contains("loaded"))
    part.layouts = {decodeLayout(json.at("stored")), decodeLayout(json.at("loaded")),
                    json.at("winograd").get<int64_t>()};
  if (!part.isValid()) throw InputError("the layouts of a weight do not fit it");
  return part;
}

Bundle decodeHeading(const Json& json) {
  Bundle heading;
  heading.target = json.at("target").get<std::string>();
  heading.needs = decodeNeeds(json.at("needs"));
  return heading;
}

Bundle decodeVariant(const Json& root, const Entries& entries, int64_t version) {
  Bundle bundle = decodeHeading(root);
  for (const Json& kernel : root.at("kernels")) {
    bundle.kernels.push_back({kernel.at("schedule").get<std::string>(),
                              kernel.at("access").get<std::string>() == "addresses"
                                  ? BufferAccess::Addresses
                                  : BufferAccess::Descriptors,
                              kernel.at("buffers").get<uint16_t>(), kernel.at("sizes").get<uint16_t>(),
                              entryNamed(entries, kernel.at("file").get<std::string>())});
    KernelCode& code = bundle.kernels.back();
    if (kernel.contains("bindings")) kernel.at("bindings").get_to(code.bindings);
    code.hasUniform = kernel.contains("has_uniform");
    code.bindsResult = kernel.contains("binds_result");
    if (code.bindsResult && (code.access != BufferAccess::Addresses || code.bufferCount == 0))
      throw InputError("a kernel binds a result that it does not have");
    if (kernel.contains("language")) {
      if (kernel.at("language").get<std::string>() != "wgsl")
        throw InputError("a kernel's language is unknown");
      code.language = ShaderLanguage::Wgsl;
      code.resultCount = kernel.at("results").get<uint16_t>();
    }
    if (kernel.contains("with_matrices"))
      code.secondForm = decodeSecondForm(kernel.at("with_matrices"), entries);
    if (!code.bindings.empty() && std::ssize(code.bindings) != code.bufferCount)
      throw InputError("a kernel has the wrong number of bindings");
  }
  const Buffer stored = entryNamed(entries, weightsFileName);
  for (const Json& json : root.at("weights")) {
    Weight& weight = bundle.weights.emplace_back();
    if (json.contains("parts")) {
      for (const Json& part : json.at("parts")) weight.push_back(decodePart(part, stored));
    } else {
      weight.push_back(decodePart(json, stored));
    }
  }
  for (const Json& model : root.at("models")) bundle.plans.push_back(decodePlan(model, bundle));
  if (version >= 2) {
    decodeFunctions(root, bundle);
  } else if (bundle.plans.empty()) {
    throw InputError("it holds no model");
  }
  return bundle;
}

std::vector<const Json*> variantsIn(const Json& root) {
  std::vector<const Json*> variants{&root};
  if (root.contains("variants")) {
    for (const Json& variant : root.at("variants")) variants.push_back(&variant);
  }
  return variants;
}

std::vector<Bundle> decodeHeadings(const Json& root) {
  std::vector<Bundle> headings;
  for (const Json* variant : variantsIn(root)) headings.push_back(decodeHeading(*variant));
  return headings;
}

/// Without `choose`, it decodes every variant.
Bundle decodeBundle(const Json& root, const Buffer& file, int64_t version, const VariantChooser& choose) {
  std::vector<const Json*> variants = variantsIn(root);
  if (choose) variants = {variants.at(choose(decodeHeadings(root)))};
  const Entries entries = readEntries(file, variants);
  Bundle bundle = decodeVariant(*variants[0], entries, version);
  for (size_t i = 1; i < variants.size(); ++i)
    bundle.variants.push_back(decodeVariant(*variants[i], entries, version));
  bundle.producer = root.at("producer").get<std::string>();
  if (root.contains("metadata")) root.at("metadata").get_to(bundle.metadata);
  if (root.contains("properties")) root.at("properties").get_to(bundle.properties);
  for (const auto& [name, bytes] : entries) {
    if (name.starts_with(blobFolder)) bundle.blobs[name.substr(std::string_view(blobFolder).size())] = bytes;
  }
  return bundle;
}

/// Calls `decode` with the manifest and its version, and turns any failure into advice.
void withManifest(const Buffer& file, const std::function<void(const Json&, int64_t)>& decode) {
  if (!isZip(file)) throw InputError("it is not a kiln bundle; make one with --export_bundle");
  const auto damaged = [](const std::exception& error) {
    return InputError("the bundle is damaged (", error.what(), "); copy or convert it again");
  };
  int64_t version = 0;
  try {
    const JsonDocument document(entryNamed(readZip(file, isItsName), fileName).view());
    const Json& root = document.root();
    if (root.at("format").get<std::string>() != formatName) throw InputError("its manifest is not kiln's");
    version = root.at("format_version").get<int64_t>();
    if (version <= bundleFormatVersion) return decode(root, version);
  } catch (const Json::exception& error) {
    throw damaged(error);
  } catch (const Error& error) {
    throw damaged(error);
  }
  throw InputError("the bundle has format version ", version, ", and this kiln reads up to ",
                   bundleFormatVersion, "; upgrade kiln");
}

}  // namespace

Bundle readBundle(const Buffer& file) { return readVariant(file, {}); }

Bundle readVariantFor(const Buffer& file, const std::string& target) {
  return readVariant(file, [&](const std::vector<Bundle>& variants) {
    const auto found = std::ranges::find(variants, target, &Bundle::target);
    return found == variants.end() ? 0 : found - variants.begin();
  });
}

Bundle readVariant(const Buffer& file, const VariantChooser& choose) {
  Bundle bundle;
  withManifest(
      file, [&](const Json& root, int64_t version) { bundle = decodeBundle(root, file, version, choose); });
  return bundle;
}

std::vector<Bundle> readHeadings(const Buffer& file) {
  std::vector<Bundle> headings;
  withManifest(file, [&](const Json& root, int64_t /*version*/) { headings = decodeHeadings(root); });
  return headings;
}

}  // namespace kiln
