#include <windows.h>

#include <algorithm>
#include <system_error>

#include "kiln/support/buffer.h"
#include "kiln/support/error.h"
#include "lib/support/files/files.h"

namespace kiln {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

Handle owned(HANDLE handle) { return {handle == INVALID_HANDLE_VALUE ? nullptr : handle, CloseHandle}; }

std::string lastReason() { return std::system_category().message(static_cast<int>(GetLastError())); }

}  // namespace

std::wstring widePath(const std::string& path) {
  const int bytes = static_cast<int>(path.size());
  std::wstring wide(bytes, L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, path.data(), bytes, wide.data(), bytes));
  return wide;
}

Buffer Buffer::ofFile(const std::string& path) {
  const Handle file =
      owned(CreateFileW(widePath(path).c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                        OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr));
  LARGE_INTEGER size{};
  if (!file || !GetFileSizeEx(file.get(), &size))
    throw InputError("cannot read ", quote(path), ": ", lastReason());
  if (size.QuadPart == 0) return {};
  const Handle mapping = owned(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* address = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  if (!address) throw ResourceError("cannot map ", quote(path), ": ", lastReason());
  return {std::shared_ptr<void>(address, UnmapViewOfFile),
          {static_cast<const char*>(address), static_cast<size_t>(size.QuadPart)},
          true};
}

// Unlocking pages that are not locked takes them out of the working set.
void Buffer::evict() const {
  if (isMapped_) VirtualUnlock(const_cast<char*>(data()), size());
}

void replaceFile(const std::string& path, const std::function<void(const ByteSink&)>& produce) {
  const auto failure = [&] { return ResourceError("cannot write ", quote(path), ": ", lastReason()); };
  const std::wstring destination = widePath(path);
  const std::wstring temporary = widePath(concat(path, '.', GetCurrentThreadId(), ".partial"));
  // If a folder cannot be made, creating the file gives the reason.
  for (size_t end = 0; (end = destination.find_first_of(L"/\\", end + 1)) != std::wstring::npos;)
    CreateDirectoryW(destination.substr(0, end).c_str(), nullptr);
  Handle file = owned(CreateFileW(temporary.c_str(), GENERIC_WRITE, 0, nullptr, CREATE_ALWAYS,
                                  FILE_ATTRIBUTE_NORMAL, nullptr));
  if (!file) throw failure();
  try {
    produce([&](std::string_view bytes) {
      for (DWORD written = 0; !bytes.empty(); bytes.remove_prefix(written)) {
        if (!WriteFile(file.get(), bytes.data(), std::min<size_t>(bytes.size(), INT32_MAX), &written,
                       nullptr))
          throw failure();
      }
    });
    if (!FlushFileBuffers(file.get())) throw failure();
    file.reset();
    if (!MoveFileExW(temporary.c_str(), destination.c_str(), MOVEFILE_REPLACE_EXISTING)) throw failure();
  } catch (...) {
    file.reset();
    DeleteFileW(temporary.c_str());
    throw;
  }
}

}  // namespace kiln
