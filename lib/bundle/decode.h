// What the readers of the manifest share. Everything here throws InputError or Json::exception.
#pragma once

#include <span>

#include <nlohmann/json.hpp>

#include "lib/bundle/bundle.h"
#include "lib/bundle/manifest.h"

namespace kiln::manifest {

using Json = nlohmann::json;

int64_t indexBelow(const Json& json, size_t count, const char* what);
size_t positionIn(std::span<const std::string_view> words, const Json& word);
ElementType decodeType(const Json& json);
/// `namedSizes` are those of the plan that holds the expression.
Expr decodeExpr(const Json& json, const Shape& namedSizes = {}, int depth = 0);
std::vector<Expr> decodeExprs(const Json& list, const Shape& namedSizes = {});

/// The bundle's kernels and weights must have been decoded already.
Plan decodePlan(const Json& json, const Bundle& bundle);
/// Adds the storages, fields, named kernels and graphs to a bundle that has everything else.
void decodeFunctions(const Json& root, Bundle& bundle);

}  // namespace kiln::manifest
