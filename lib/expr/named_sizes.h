// A size that has stopped simplifying gets a name. Later expressions hold only that name, so sizes form a DAG
// and no expression grows with the depth of the model. Equal definitions get equal names.
#pragma once

#include <set>

#include "kiln/expr/shape.h"

namespace kiln {

/// One atom that stands for `definition`. A constant, a lone size and anything with an index stay as they
/// are.
Expr named(const Expr& definition);

/// The atom itself, or a name for it if it takes too many operations to compute.
Expr namedIfLong(const AtomPointer& atom);

/// The shape with names for the dimensions that would make its offsets long. The caller must make sure that
/// no dimension is negative, since the names are taken to be valid dimensions.
Shape withShortDimensions(Shape shape);

/// Whether a kernel must be handed the atom's value, because it cannot compute it from other sizes.
bool isComputedOnHost(const Atom& atom);
/// Adds the hashes of such atoms in `expr`, and in the extents of its indices.
void collectHostSizes(const Expr& expr, std::set<uint64_t>& hashes);

/// The value when every dynamic size is a typical one. `expr` must have no index.
double typicalValue(const Expr& expr);

}  // namespace kiln
