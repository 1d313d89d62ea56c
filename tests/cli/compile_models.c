/* Calls kiln_compile once for each group of five arguments, all at the same time on threads of their own:
 *
 *   path|memory|none  MODEL  DATA_FOLDER  OPTIONS  STEM
 *
 * An empty argument stands for NULL. It writes STEM.txt with the status and then the error, or the warnings
 * and the results. After a success it also writes STEM.kiln and STEM.onnx. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kiln/compiler.h>

enum { WORDS_PER_CALL = 5, MOST_CALLS = 16, MOST_BYTES = 1 << 24 };

static const char* orNull(const char* word) { return word[0] ? word : NULL; }

static FILE* openFile(const char* stem, const char* ending, const char* mode) {
  char path[4096];
  if (snprintf(path, sizeof path, "%s%s", stem, ending) < 0) abort();
  FILE* file = fopen(path, mode);
  if (!file) abort();
  return file;
}

static void save(const char* stem, const char* ending, const void* data, size_t bytes) {
  FILE* file = openFile(stem, ending, "wb");
  if (fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0) abort();
}

static void* compileOne(void* argument) {
  char** words = (char**)argument;
  kiln_source source = {words[1], NULL, 0, orNull(words[2])};
  char* copy = calloc(MOST_BYTES, 1);
  if (strcmp(words[0], "memory") == 0) {
    FILE* file = openFile(words[1], "", "rb");
    source.path = NULL;
    source.data = copy;
    source.bytes = fread(copy, 1, MOST_BYTES, file);
    if (fclose(file) != 0) abort();
  }
  kiln_compilation* result = NULL;
  const kiln_status status =
      kiln_compile(strcmp(words[0], "none") == 0 ? NULL : &source, orNull(words[3]), &result);
  free(copy); /* The result must not depend on the model's memory. */
  if ((status == KILN_OK) != (result != NULL)) abort();

  FILE* text = openFile(words[4], ".txt", "w");
  (void)fprintf(text, "%d\n%s", (int)status, result ? result->results : kiln_compile_last_error());
  if (result) {
    for (size_t i = 0; i < result->warning_count; ++i)
      (void)fprintf(text, "warning: %s\n", result->warnings[i]);
    save(words[4], ".kiln", result->bundle, result->bundle_bytes);
    save(words[4], ".onnx", result->onnx, result->onnx_bytes);
  }
  if (fclose(text) != 0) abort();
  kiln_compilation_free(result);
  return NULL;
}

int main(int count, char** words) {
  if (kiln_compile(NULL, NULL, NULL) != KILN_ERROR_USAGE) return 1;
  pthread_t threads[MOST_CALLS];
  const int calls = (count - 1) / WORDS_PER_CALL;
  for (int i = 0; i < calls; ++i) {
    if (i == MOST_CALLS ||
        pthread_create(&threads[i], NULL, compileOne, (void*)&words[1 + i * WORDS_PER_CALL]) != 0)
      return 1;
  }
  for (int i = 0; i < calls; ++i) pthread_join(threads[i], NULL);
  return 0;
}
