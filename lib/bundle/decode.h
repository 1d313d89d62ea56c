// What the readers of the manifest share. Everything here throws InputError or Json::exception.
#pragma once

#include <span>

#include <nlohmann/json.hpp>

#include "kiln/bundle/bundle.h"
#include "kiln/bundle/manifest.h"

namespace kiln::manifest {

using Json = nlohmann::json;

int64_t indexBelow(const Json& json, size_t count, const char* what);
size_t positionIn(std::span<const std::string_view> words, const Json& word);
ElementType decodeType(const Json& json);
Expr decodeExpr(const Json& json, int depth = 0);
std::vector<Expr> decodeExprs(const Json& list);

/// Adds the storages, fields, named kernels and graphs to a bundle that has everything else.
void decodeFunctions(const Json& root, Bundle& bundle);

}  // namespace kiln::manifest
