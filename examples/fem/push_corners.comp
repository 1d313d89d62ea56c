// The elastic force of one cell on each of its corners.
#include "cell.glsl"

// The rotation nearest to f, also where the cell is flat or inside out. Jacobi rotations make the columns of
// f v orthogonal. The two longest then fix the rotation, and the third follows by handedness.
mat3 nearestRotation(mat3 f) {
  mat3 v = mat3(1);
  for (int turn = 0; turn < 15; ++turn) {
    int a = turn % 3, b = (turn + 1) % 3;
    float overlap = dot(f[a], f[b]), gap = (dot(f[b], f[b]) - dot(f[a], f[a])) / 2;
    float tangent = overlap / ((gap < 0 ? -1 : 1) * (abs(gap) + length(vec2(gap, overlap)) + 1e-20));
    float cosine = inversesqrt(1 + tangent * tangent), sine = tangent * cosine;
    mat3 jacobi = mat3(1);
    jacobi[a][a] = jacobi[b][b] = cosine;
    jacobi[a][b] = -sine;
    jacobi[b][a] = sine;
    f = f * jacobi;
    v = v * jacobi;
  }
  vec3 lengths = vec3(length(f[0]), length(f[1]), length(f[2]));
  int least = lengths.x <= min(lengths.y, lengths.z) ? 0 : lengths.y <= lengths.z ? 1 : 2;
  int a = (least + 1) % 3, b = (least + 2) % 3;
  mat3 u;
  u[a] = f[a] / (lengths[a] + 1e-20);
  u[b] = f[b] / (lengths[b] + 1e-20);
  u[least] = cross(u[a], u[b]);
  return u * transpose(v);
}

void main() {
  mat3 restInverse = REST_INVERSE(index);
  mat3 deformation = EDGES(index) * restInverse;
  mat3 stress = 2 * shear_modulus * (deformation - nearestRotation(deformation));
  for (int corner = 0; corner < 4; ++corner)
    STORE(forces, 12 * index + 3 * corner, -VOLUME(index) * (stress * gradient(restInverse, corner)));
}
