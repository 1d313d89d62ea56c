// One vertex's mass, and its row of M + dt^2 K.
#include "cell.glsl"

void main() {
  int row = index * most_neighbours;
  for (int i = 0; i < most_neighbours; ++i) matrix[row + i] = 0;
  float total = 0;
  for (int i = 0; i < most_corners; ++i) {
    int corner = corners[index * most_corners + i], cell = corner / 4;
    if (corner < 0) break;
    total += density * VOLUME(cell) / 4;
    mat3 restInverse = REST_INVERSE(cell);
    for (int other = 0; other < 4; ++other) {
      int slot = row;
      while (neighbours[slot] != cells[4 * cell + other]) ++slot;
      matrix[slot] += dt * dt * 2 * shear_modulus * VOLUME(cell) *
                      dot(gradient(restInverse, corner % 4), gradient(restInverse, other));
    }
  }
  mass[index] = total;
  matrix[row] += total;
}
