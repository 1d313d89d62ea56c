# Implicit corotated FEM on tetrahedra. Each step solves (M + dt^2 K) v' = M v + dt f by conjugate gradients.
# K ignores the change of each cell's rotation, so it is one constant number for each pair of neighbours.
# Every sum is a gather, with no atomics, so a run gives the same result each time.
#
# corners[v] lists 4 * cell + corner for each cell at the vertex v, and neighbours[v] starts with v itself.
# Both end in -1. A cell's row of rest holds the inverse of its edges, by columns, and then its volume.

fields:
  norm: float32           # of the residual, squared
  previous_norm: float32
  curvature: float32      # along the search direction

kernels:
  measure_cells:
    parameters:
      x: float32[vertices, 3]
      cells: int32[cell_count, 4]
      rest: float32[cell_count, 10]
    threads: cell_count
    source: |
      #include "cell.glsl"
      void main() {
        mat3 edges = EDGES(index), inverted = inverse(edges);
        for (int i = 0; i < 3; ++i) STORE(rest, 10 * index + 3 * i, inverted[i]);
        rest[10 * index + 9] = abs(determinant(edges)) / 6;
      }

  assemble:
    parameters:
      cells: int32[cell_count, 4]
      corners: int32[vertices, most_corners]
      neighbours: int32[vertices, most_neighbours]
      rest: float32[cell_count, 10]
      mass: float32[vertices]
      matrix: float32[vertices, most_neighbours]
      density: float32
      shear_modulus: float32
      dt: float32
    threads: vertices
    file: assemble.comp

  push_corners:
    parameters:
      x: float32[vertices, 3]
      cells: int32[cell_count, 4]
      rest: float32[cell_count, 10]
      forces: float32[cell_count, 4, 3]
      shear_modulus: float32
    threads: cell_count
    file: push_corners.comp

  # The residual of the old velocity: M v + dt f, less the product that r holds.
  start_residual:
    parameters:
      r: float32[vertices, 3]
      v: float32[vertices, 3]
      mass: float32[vertices]
      corners: int32[vertices, most_corners]
      forces: float32[cell_count, 4, 3]
      gravity: vec3
      dt: float32
    threads: vertices
    source: |
      #include "cell.glsl"
      void main() {
        vec3 force = mass[index] * gravity;
        for (int i = 0; i < most_corners; ++i) {
          int corner = corners[index * most_corners + i];
          if (corner >= 0) force += LOAD(forces, 3 * corner);
        }
        STORE(r, 3 * index, mass[index] * LOAD(v, 3 * index) + dt * force - LOAD(r, 3 * index));
      }

  multiply:
    parameters:
      product: float32[vertices, 3]
      matrix: float32[vertices, most_neighbours]
      neighbours: int32[vertices, most_neighbours]
      p: float32[vertices, 3]
    threads: vertices
    source: |
      #include "cell.glsl"
      void main() {
        vec3 sum = vec3(0);
        for (int i = index * most_neighbours; i < (index + 1) * most_neighbours; ++i) {
          if (neighbours[i] >= 0) sum += matrix[i] * LOAD(p, 3 * neighbours[i]);
        }
        STORE(product, 3 * index, sum);
      }

  dot:
    templates:
      - {INTO: norm, SHIFT: true}
      - {INTO: curvature, SHIFT: false}
    parameters:
      a: float32[vertices, 3]
      b: float32[vertices, 3]
    groups: 1
    workgroup_size: 64
    source: |
      shared float sums[64];
      void main() {
        float sum = 0;
        for (int i = index; i < 3 * vertices; i += 64) sum += a[i] * b[i];
        sums[index] = sum;
        barrier();
        if (index != 0) return;
        for (int i = 1; i < 64; ++i) sum += sums[i];
        if (SHIFT) previous_norm = norm;
        INTO = sum;
      }

  descend:
    parameters:
      v: float32[vertices, 3]
      r: float32[vertices, 3]
      p: float32[vertices, 3]
      product: float32[vertices, 3]
    threads: 3 * vertices
    source: |
      void main() {
        float stride = norm / (curvature + 1e-20);
        v[index] += stride * p[index];
        r[index] -= stride * product[index];
      }

  # The first direction is the residual itself.
  turn:
    templates: {FIRST: [true, false]}
    parameters:
      p: float32[vertices, 3]
      r: float32[vertices, 3]
    threads: 3 * vertices
    source: |
      void main() { p[index] = FIRST ? r[index] : r[index] + norm / (previous_norm + 1e-20) * p[index]; }

  # The floor is at y = 0. It stops what touches it from sinking and from sliding.
  advance:
    parameters:
      x: float32[vertices, 3]
      v: float32[vertices, 3]
      dt: float32
    threads: vertices
    source: |
      #include "cell.glsl"
      void main() {
        vec3 start = LOAD(x, 3 * index), velocity = LOAD(v, 3 * index);
        float overshoot = max(-start.y / dt - velocity.y, 0);
        velocity.y += overshoot;
        velocity.xz *= max(1 - 0.6 * overshoot / (length(velocity.xz) + 1e-20), 0);
        STORE(v, 3 * index, velocity);
        STORE(x, 3 * index, start + dt * velocity);
      }

graphs:
  prepare:
    parameters:
      x: float32[vertices, 3]
      cells: int32[cell_count, 4]
      corners: int32[vertices, most_corners]
      neighbours: int32[vertices, most_neighbours]
      rest: float32[cell_count, 10]
      mass: float32[vertices]
      matrix: float32[vertices, most_neighbours]
      density: float32
      shear_modulus: float32
      dt: float32
    calls:
      - measure_cells: [x, cells, rest]
      - assemble: [cells, corners, neighbours, rest, mass, matrix, density, shear_modulus, dt]

  frame:
    parameters:
      x: float32[vertices, 3]
      v: float32[vertices, 3]
      cells: int32[cell_count, 4]
      corners: int32[vertices, most_corners]
      neighbours: int32[vertices, most_neighbours]
      rest: float32[cell_count, 10]
      mass: float32[vertices]
      matrix: float32[vertices, most_neighbours]
      gravity: vec3
      shear_modulus: float32
      dt: float32
      steps: int32
      iterations: int32
    locals:
      forces: float32[cell_count, 4, 3]
      r: float32[vertices, 3]
      p: float32[vertices, 3]
      product: float32[vertices, 3]
    calls:
      - repeat: steps
        calls:
          - push_corners: [x, cells, rest, forces, shear_modulus]
          - multiply: [r, matrix, neighbours, v]
          - start_residual: [r, v, mass, corners, forces, gravity, dt]
          - dot<INTO=norm, SHIFT=true>: [r, r]
          - turn<FIRST=true>: [p, r]
          - repeat: iterations
            calls:
              - multiply: [product, matrix, neighbours, p]
              - dot<INTO=curvature, SHIFT=false>: [p, product]
              - descend: [v, r, p, product]
              - dot<INTO=norm, SHIFT=true>: [r, r]
              - turn<FIRST=false>: [p, r]
          - advance: [x, v, dt]
