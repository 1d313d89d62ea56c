// The native methods of kiln.runtime.Model.
#include <jni.h>

#include <deque>

#include <kiln/runtime.hpp>

namespace {

namespace aot = kiln::aot;

struct Model {
  explicit Model(aot::Module loaded) : module(std::move(loaded)), context(module) {}

  aot::Module module;
  aot::Context context;
};

// NOLINTNEXTLINE(performance-no-int-to-ptr): Java holds the pointer as a long
Model* modelOf(jlong handle) { return reinterpret_cast<Model*>(handle); }

/// Stands for an exception that is already pending in Java.
struct JavaException {};

void checkJava(JNIEnv* java) {
  if (java->ExceptionCheck()) throw JavaException();
}

std::string textOf(JNIEnv* java, jbyteArray array) {
  std::string text(java->GetArrayLength(array), '\0');
  java->GetByteArrayRegion(array, 0, static_cast<jsize>(text.size()), reinterpret_cast<jbyte*>(text.data()));
  checkJava(java);
  return text;
}

/// Returns null if Java has run out of memory.
jbyteArray arrayOf(JNIEnv* java, std::string_view bytes) {
  const auto length = static_cast<jsize>(bytes.size());
  jbyteArray array = java->NewByteArray(length);
  if (array) java->SetByteArrayRegion(array, 0, length, reinterpret_cast<const jbyte*>(bytes.data()));
  return java->ExceptionCheck() ? nullptr : array;
}

void throwInJava(JNIEnv* java, kiln_status status, const char* message) {
  jbyteArray text = arrayOf(java, message);
  jclass kind = text ? java->FindClass("kiln/runtime/KilnException") : nullptr;
  if (!kind) return;
  jobject error = java->NewObject(kind, java->GetMethodID(kind, "<init>", "(I[B)V"), status, text);
  if (!java->ExceptionCheck()) java->Throw(static_cast<jthrowable>(error));
}

/// No C++ exception may reach the virtual machine.
template <typename Action>
auto guarded(JNIEnv* java, const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const aot::Error& error) {
    throwInJava(java, error.status(), error.what());
  } catch (const std::exception& error) {
    throwInJava(java, KILN_ERROR_RESOURCE, error.what());
  } catch (const JavaException&) {  // NOLINT(bugprone-empty-catch): Java throws it when this returns
  }
  return decltype(action())();
}

/// A model may have more tensors than a call may hold references, so each tensor gets a frame of its own.
template <typename Action>
void inLocalFrame(JNIEnv* java, const Action& action) {
  if (java->PushLocalFrame(4) != 0) throw JavaException();
  const auto pop = [](JNIEnv* own) { own->PopLocalFrame(nullptr); };
  const std::unique_ptr<JNIEnv, decltype(pop)> frame(java, pop);
  action();
}

jobject elementOf(JNIEnv* java, jobjectArray array, jsize index) {
  jobject element = java->GetObjectArrayElement(array, index);
  checkJava(java);
  return element;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): JNI's names
extern "C" {

JNIEXPORT jlong Java_kiln_runtime_Model_loadFile(JNIEnv* java, jclass /*model*/, jbyteArray path) {
  return guarded(java, [&] {
    const std::string file = textOf(java, path);
    size_t device = 0;
    aot::check(kiln_device_for_bundle(file.c_str(), &device));
    return reinterpret_cast<jlong>(new Model({aot::Device::open(device), file}));
  });
}

JNIEXPORT jlong Java_kiln_runtime_Model_loadMemory(JNIEnv* java, jclass /*model*/, jobject bundle) {
  return guarded(java, [&] {
    const void* data = java->GetDirectBufferAddress(bundle);
    const auto bytes = static_cast<size_t>(java->GetDirectBufferCapacity(bundle));
    size_t device = 0;
    aot::check(kiln_device_for_bundle_memory(data, bytes, &device));
    return reinterpret_cast<jlong>(new Model({aot::Device::open(device), data, bytes}));
  });
}

JNIEXPORT void Java_kiln_runtime_Model_free(JNIEnv* /*java*/, jclass /*model*/, jlong handle) {
  delete modelOf(handle);
}

JNIEXPORT void Java_kiln_runtime_Model_run(JNIEnv* java, jclass /*model*/, jlong handle, jobjectArray names,
                                           jintArray types, jobjectArray shapes, jobjectArray data) {
  guarded(java, [&] {
    std::deque<std::string> texts;
    std::deque<std::vector<int64_t>> dimensions;
    std::vector<kiln_tensor> inputs;
    for (jsize i = 0; i < java->GetArrayLength(names); ++i) {
      inLocalFrame(java, [&] {
        const std::string& name =
            texts.emplace_back(textOf(java, static_cast<jbyteArray>(elementOf(java, names, i))));
        auto* given = static_cast<jlongArray>(elementOf(java, shapes, i));
        std::vector<int64_t>& shape = dimensions.emplace_back(java->GetArrayLength(given));
        java->GetLongArrayRegion(given, 0, static_cast<jsize>(shape.size()),
                                 reinterpret_cast<jlong*>(shape.data()));
        checkJava(java);
        jint type = 0;
        java->GetIntArrayRegion(types, i, 1, &type);
        checkJava(java);
        jobject buffer = elementOf(java, data, i);
        inputs.push_back({name.c_str(), type, shape.size(), shape.data(),
                          java->GetDirectBufferAddress(buffer),
                          static_cast<size_t>(java->GetDirectBufferCapacity(buffer))});
      });
    }
    modelOf(handle)->context.run(inputs);
  });
}

JNIEXPORT void Java_kiln_runtime_Model_listPorts(JNIEnv* java, jclass model, jlong handle,
                                                 jboolean areOutputs, jobject ports) {
  guarded(java, [&] {
    const kiln_context* context = modelOf(handle)->context.get();
    jmethodID add = java->GetStaticMethodID(model, "addPort", "(Ljava/util/Map;[BI[JLjava/nio/ByteBuffer;)V");
    checkJava(java);
    const size_t count = areOutputs ? kiln_context_output_count(context) : kiln_context_input_count(context);
    for (size_t i = 0; i < count; ++i) {
      kiln_tensor port{};
      aot::check(areOutputs ? kiln_context_output(context, i, &port) : kiln_context_input(context, i, &port));
      inLocalFrame(java, [&] {
        jbyteArray name = arrayOf(java, port.name);
        jlongArray shape = name ? java->NewLongArray(static_cast<jsize>(port.rank)) : nullptr;
        checkJava(java);
        java->SetLongArrayRegion(shape, 0, static_cast<jsize>(port.rank),
                                 reinterpret_cast<const jlong*>(port.shape));
        checkJava(java);
        jobject bytes = port.bytes == 0 ? nullptr
                                        : java->NewDirectByteBuffer(const_cast<void*>(port.data),
                                                                    static_cast<jlong>(port.bytes));
        checkJava(java);
        java->CallStaticVoidMethod(model, add, ports, name, port.type, shape, bytes);
        checkJava(java);
      });
    }
  });
}

JNIEXPORT void Java_kiln_runtime_Model_resetState(JNIEnv* java, jclass /*model*/, jlong handle) {
  guarded(java, [&] { aot::check(kiln_context_reset_state(modelOf(handle)->context.get())); });
}

JNIEXPORT jbyteArray Java_kiln_runtime_Model_blob(JNIEnv* java, jclass /*model*/, jlong handle,
                                                  jbyteArray name) {
  return guarded(java, [&] {
    kiln_entry entry{};
    aot::check(kiln_module_find_entry(modelOf(handle)->module.get(), KILN_BLOBS, textOf(java, name).c_str(),
                                      &entry));
    return arrayOf(java, {entry.data, entry.bytes});
  });
}
}
// NOLINTEND(readability-identifier-naming)
