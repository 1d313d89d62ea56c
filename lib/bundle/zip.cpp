#include "lib/bundle/zip.h"

#include <zlib.h>

#include <cstdint>

#include "kiln/support/error.h"

namespace kiln {
namespace {

constexpr std::string_view localSignature = "PK\3\4";
constexpr std::string_view centralSignature = "PK\1\2";
constexpr std::string_view endSignature = "PK\5\6";
constexpr std::string_view end64Signature = "PK\6\6";
constexpr std::string_view locatorSignature = "PK\6\7";
constexpr uint64_t zip64Version = 45;
constexpr uint64_t zip64Field = 1;
constexpr uint64_t seeZip64 = 0xffffffff;
constexpr uint64_t firstOfJanuary1980 = 0x21;

std::string little(uint64_t value, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i, value >>= 8U) bytes += static_cast<char>(value & 0xffU);
  return bytes;
}

uint64_t readLittle(const Buffer& bytes, size_t offset, size_t width) {
  const Buffer field = bytes.slice(offset, width);
  uint64_t value = 0;
  while (width-- > 0) value = value << 8U | static_cast<unsigned char>(field.data()[width]);
  return value;
}

uint64_t extendChecksum(uint64_t checksum, const Buffer& bytes) {
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void expectSignature(const Buffer& file, size_t offset, std::string_view signature) {
  if (file.slice(offset, 4).view() != signature) throw InputError("no ZIP record at offset ", offset);
}

struct Directory {
  uint64_t count;
  uint64_t offset;
};

Directory findDirectory(const Buffer& file) {
  constexpr size_t endSize = 22;
  constexpr size_t locatorSize = 20;
  const size_t tail = std::min<size_t>(file.size(), endSize + 0xffff);
  const size_t found = file.view().substr(file.size() - tail).rfind(endSignature);
  if (found == std::string_view::npos) throw InputError("its end is missing");
  const size_t end = file.size() - tail + found;
  if (end < locatorSize || file.slice(end - locatorSize, 4).view() != locatorSignature) {
    return {readLittle(file, end + 10, 2), readLittle(file, end + 16, 4)};
  }
  const uint64_t end64 = readLittle(file, end - locatorSize + 8, 8);
  expectSignature(file, end64, end64Signature);
  return {readLittle(file, end64 + 32, 8), readLittle(file, end64 + 48, 8)};
}

/// Replaces each of `values` that did not fit in 32 bits with the next number of the Zip64 field.
void readZip64Values(const Buffer& extra, std::initializer_list<uint64_t*> values) {
  for (size_t field = 0; field + 4 <= extra.size(); field += 4 + readLittle(extra, field + 2, 2)) {
    if (readLittle(extra, field, 2) != zip64Field) continue;
    size_t next = field + 4;
    for (uint64_t* value : values) {
      if (*value != seeZip64) continue;
      *value = readLittle(extra, next, 8);
      next += 8;
    }
  }
}

}  // namespace

void writeZip(const std::vector<ZipEntry>& entries, const ByteSink& sink) {
  std::string directory;
  uint64_t offset = 0;
  for (const ZipEntry& entry : entries) {
    uint64_t size = 0;
    uint64_t checksum = 0;
    for (const Buffer& piece : entry.pieces) {
      size += piece.size();
      checksum = extendChecksum(checksum, piece);
    }
    // Version needed, then no flags, no compression and midnight.
    const std::string common =
        concat(little(zip64Version, 2), little(0, 6), little(firstOfJanuary1980, 2), little(checksum, 4),
               little(seeZip64, 4), little(seeZip64, 4), little(entry.name.size(), 2));
    const std::string sizes = little(size, 8) + little(size, 8);
    const std::string header = concat(localSignature, common, little(20, 2), entry.name,
                                      little(zip64Field, 2), little(16, 2), sizes);
    sink(header);
    for (const Buffer& piece : entry.pieces) sink(piece.view());
    // After the extra field's length: no comment, disk 0 and no attributes.
    directory += concat(centralSignature, little(zip64Version, 2), common, little(28, 2), little(0, 10),
                        little(seeZip64, 4), entry.name, little(zip64Field, 2), little(24, 2), sizes,
                        little(offset, 8));
    offset += header.size() + size;
  }
  sink(directory);
  sink(concat(end64Signature, little(44, 8), little(zip64Version, 2), little(zip64Version, 2), little(0, 8),
              little(entries.size(), 8), little(entries.size(), 8), little(directory.size(), 8),
              little(offset, 8)));
  sink(concat(locatorSignature, little(0, 4), little(offset + directory.size(), 8), little(1, 4)));
  sink(concat(endSignature, little(0, 4), little(0xffff, 2), little(0xffff, 2), little(seeZip64, 4),
              little(seeZip64, 4), little(0, 2)));
}

bool isZip(const Buffer& file) { return file.view().starts_with(localSignature); }

std::map<std::string, Buffer> readZip(const Buffer& file, bool verifiesChecksums) {
  std::map<std::string, Buffer> entries;
  auto [count, record] = findDirectory(file);
  for (; count > 0; --count) {
    expectSignature(file, record, centralSignature);
    const uint64_t nameSize = readLittle(file, record + 28, 2);
    const Buffer extra = file.slice(record + 46 + nameSize, readLittle(file, record + 30, 2));
    const std::string name(file.slice(record + 46, nameSize).view());
    if (readLittle(file, record + 10, 2) != 0) {
      throw InputError(quote(name), " is compressed, but must be stored (zip -0)");
    }
    uint64_t storedSize = readLittle(file, record + 20, 4);
    uint64_t size = readLittle(file, record + 24, 4);
    uint64_t header = readLittle(file, record + 42, 4);
    readZip64Values(extra, {&size, &storedSize, &header});

    expectSignature(file, header, localSignature);
    const Buffer content =
        file.slice(header + 30 + readLittle(file, header + 26, 2) + readLittle(file, header + 28, 2), size);
    if (verifiesChecksums && extendChecksum(0, content) != readLittle(file, record + 16, 4)) {
      throw InputError("the checksum of ", quote(name), " is wrong");
    }
    entries[name] = content;
    record += 46 + nameSize + extra.size() + readLittle(file, record + 32, 2);
  }
  return entries;
}

}  // namespace kiln
