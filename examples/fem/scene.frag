#version 450
layout(location = 0) in vec3 place;
layout(location = 1) flat in int part;
layout(location = 0) out vec4 colour;

const vec3 light = vec3(-0.45, 0.8, 0.4), sky = vec3(0.82, 0.86, 0.9);

void main() {
  // The vertex buffer holds only positions, so normals come from the slopes on the screen.
  vec3 normal = normalize(cross(dFdy(place), dFdx(place)));
  vec3 body = vec3(0.85, 0.22, 0.06) * (0.25 + 0.12 * normal.y + 0.8 * max(dot(normal, light), 0));
  vec3 ground = vec3(mod(floor(2 * place.x) + floor(2 * place.z), 2) == 0 ? 0.62 : 0.52) * (part == 1 ? 0.5 : 1);
  colour = vec4(part == 2 ? body : mix(ground, sky, smoothstep(2, 7, length(place.xz))), 1);
}
