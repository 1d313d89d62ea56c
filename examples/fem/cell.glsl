// Macros, since GLSL cannot pass a buffer to a function.
#define LOAD(array, at) vec3(array[at], array[(at) + 1], array[(at) + 2])
#define STORE(array, at, value) { vec3 stored = value; for (int k = 0; k < 3; ++k) array[(at) + k] = stored[k]; }

#define CORNER(cell, i) LOAD(x, 3 * cells[4 * (cell) + i])
// The three edges from the last corner, as columns.
#define EDGES(cell) (mat3(CORNER(cell, 0), CORNER(cell, 1), CORNER(cell, 2)) - outerProduct(CORNER(cell, 3), vec3(1)))
#define REST_INVERSE(cell) mat3(LOAD(rest, 10 * (cell)), LOAD(rest, 10 * (cell) + 3), LOAD(rest, 10 * (cell) + 6))
#define VOLUME(cell) rest[10 * (cell) + 9]

// Of the linear function that is 1 at this corner and 0 at the others.
vec3 gradient(mat3 restInverse, int corner) {
  return (corner == 3 ? vec3(-1) : vec3(equal(ivec3(0, 1, 2), ivec3(corner)))) * restInverse;
}
