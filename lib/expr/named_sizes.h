// A size expression that no longer simplifies is given a name. Later expressions hold only the name, so sizes
// form a DAG and no expression grows with the depth of the model. Equal definitions get equal names.
#pragma once

#include <set>

#include "kiln/expr/shape.h"

namespace kiln {

/// Returns one atom that stands for `definition`. A constant, a single size variable or an expression that
/// uses an index is returned unchanged.
Expr named(const Expr& definition);

/// The atom itself, or a name for it if it takes too many operations to compute.
Expr namedIfLong(const AtomPointer& atom);

/// Replaces with names the dimensions that would make offset expressions long. The caller must make sure that
/// no dimension is negative, since the names are assumed to be valid dimensions.
Shape withShortDimensions(Shape shape);

/// Whether the host must pass the atom's value to a kernel, which cannot compute it from other sizes.
bool isComputedOnHost(const Atom& atom);
/// Adds the hashes of such atoms in `expr`, and in the loop sizes of its indices.
void collectHostSizes(const Expr& expr, std::set<uint64_t>& hashes);

/// What a dynamic size is scheduled for, unless the user knows better.
inline constexpr int64_t usualSize = 64;
/// The same size variable, with another typical value. Whatever is computed from it inherits that.
Expr withTypicalValue(const Atom& size, int64_t value);
/// The value when every dynamic size is a typical one. `expr` must have no index.
double typicalValue(const Expr& expr);

}  // namespace kiln
