// Names that the manifest's writer and reader share.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "kiln/expr/expr.h"
#include "lib/plan/weight.h"

namespace kiln::manifest {

inline constexpr const char* fileName = "manifest.json";
inline constexpr const char* weightsFileName = "weights.bin";
inline constexpr const char* blobFolder = "blobs/";
inline constexpr const char* deltasExtension = ".spvd";
inline constexpr const char* formatName = "kiln-bundle";

inline bool isItsName(const std::string& entry) { return entry == fileName; }

/// In the order of `Step::Kind`.
inline constexpr std::array<std::string_view, 6> stepKinds{"dispatch", "copy",  "read",
                                                           "set",      "check", "jump"};

/// In the orders of `Passing`, `TaskBuffer::Kind` and `CallOperand::Kind`.
inline constexpr std::array<std::string_view, 3> passings{"ndarray", "value", "either"};
inline constexpr std::array<std::string_view, 4> bufferKinds{"arguments", "results", "parameter", "storage"};
inline constexpr std::array<std::string_view, 4> operandKinds{"none", "variable", "field", "constant"};

inline constexpr std::array<std::pair<const char*, int64_t MatrixLayout::*>, 8> layoutKeys{{
    {"bits", &MatrixLayout::bits},
    {"rows", &MatrixLayout::rows},
    {"columns", &MatrixLayout::columns},
    {"depth", &MatrixLayout::depth},
    {"width", &MatrixLayout::width},
    {"run", &MatrixLayout::run},
    {"pieces", &MatrixLayout::pieces},
    {"span", &MatrixLayout::span},
}};

/// The operation that refers to an entry of a plan's `named_sizes`.
inline constexpr const char* namedSize = "size";

inline constexpr std::array<std::pair<Atom::Kind, std::string_view>, 5> operations{{
    {Atom::Kind::FloorDiv, "//"},
    {Atom::Kind::Mod, "%"},
    {Atom::Kind::Min, "min"},
    {Atom::Kind::Max, "max"},
    {Atom::Kind::Broadcast, "broadcast"},
}};

}  // namespace kiln::manifest
