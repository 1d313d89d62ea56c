#version 450
// The instance says what is drawn: 0 the floor, 1 the body's shadow on it, and 2 the body.
layout(location = 0) in vec3 position;
layout(location = 0) out vec3 place;
layout(location = 1) flat out int part;
layout(constant_id = 0) const float aspect = 1.0;  // the picture's width over its height

const vec3 eye = vec3(1.1, 1.5, 3.3), target = vec3(0, 0.78, 0), light = vec3(-0.45, 0.8, 0.4);

void main() {
  part = gl_InstanceIndex;
  place = position;
  if (part == 0) place = 14.0 * vec3(ivec3(-1, 0, -1) + 3 * ivec3(gl_VertexIndex == 1, 0, gl_VertexIndex == 2));
  if (part == 1) place -= light * (position.y - 0.002) / light.y;
  vec3 forward = normalize(target - eye), right = normalize(cross(forward, vec3(0, 1, 0)));
  vec3 view = (place - eye) * mat3(right, cross(forward, right), forward);
  gl_Position = vec4(2.8 * view.xy * min(vec2(1.0 / aspect, 1.0), vec2(1.0, aspect)), view.z - 0.5, view.z);
}
