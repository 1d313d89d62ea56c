/* Runs the example classifier's bundle on a digit that is drawn below.
 *
 *   gcc classify.c $(kiln config --cxxflags --ldflags) -o classify && ./classify out/executable.kiln */
#include <stdio.h>

#include <kiln/runtime.h>

static const char drawing[] =
    "  ##### "
    "     ## "
    "     #  "
    "  ##### "
    "   ##   "
    "   ##   "
    "   #    "
    "  ##    ";

int main(int count, char** words) {
  float pixels[64];
  for (int i = 0; i < 64; ++i) pixels[i] = drawing[i] == '#' ? 1.0F : 0.0F;
  const int64_t shape[] = {1, 1, 8, 8};
  const kiln_tensor image = {"image", KILN_FLOAT32, 4, shape, pixels, sizeof pixels};

  kiln_device* device = NULL;
  kiln_module* module = NULL;
  kiln_context* context = NULL;
  kiln_tensor digit;
  kiln_status status = kiln_device_open(0, &device);
  if (status == KILN_OK) status = kiln_module_load(device, count > 1 ? words[1] : "executable.kiln", &module);
  if (status == KILN_OK) status = kiln_context_create(module, NULL, &context);
  if (status == KILN_OK) status = kiln_context_run(context, &image, 1);
  if (status == KILN_OK) status = kiln_context_output(context, 0, &digit);

  if (status == KILN_OK) {
    printf("It is a %d.\n", (int)*(const int64_t*)digit.data);
  } else {
    (void)fprintf(stderr, "%s\n", kiln_last_error());
  }
  kiln_context_free(context);
  kiln_module_free(module);
  kiln_device_free(device);
  return (int)status;
}
