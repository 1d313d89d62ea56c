#include "lib/bundle/zip.h"

#include <zlib.h>

#include <algorithm>
#include <cstdint>

#include "kiln/support/error.h"
#include "kiln/support/parallel.h"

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
constexpr uint64_t storedMethod = 0;
constexpr uint64_t deflateMethod = 8;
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

/// ZIP has deflate streams without zlib's header, which zlib spells as a negative window size.
constexpr int rawDeflate = -MAX_WBITS;

/// Runs `step`, which is zlib's deflate or inflate, over all of `input`. Returns nothing unless the stream
/// ends within `room` bytes.
std::optional<Buffer> runStream(z_stream& stream, int (*step)(z_streamp, int), const Buffer& input,
                                size_t room) {
  if (std::max(input.size(), room) > UINT32_MAX) throw InputError("a compressed entry must be under 4 GiB");
  std::string output(room, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = room;
  const int status = step(&stream, Z_FINISH);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  output.resize(stream.total_out);
  return status == Z_STREAM_END ? std::optional(Buffer(std::move(output))) : std::nullopt;
}

Buffer deflated(const Buffer& content) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, rawDeflate, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_streamp)> owner(&stream, deflateEnd);
  return runStream(stream, deflate, content, deflateBound(&stream, content.size())).value();
}

std::optional<Buffer> inflated(const Buffer& stored, uint64_t size) {
  constexpr uint64_t bestRatio = 1032;  // Deflate cannot do better, so a larger size is damage.
  if (size / bestRatio > stored.size()) return std::nullopt;
  z_stream stream{};
  if (inflateInit2(&stream, rawDeflate) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_streamp)> owner(&stream, inflateEnd);
  return runStream(stream, inflate, stored, size);
}

/// An entry as the archive's directory describes it.
struct Listed {
  std::string name;
  Buffer content;
  bool isCompressed;
  uint64_t size;
  uint64_t checksum;
};

std::vector<Listed> listEntries(const Buffer& file) {
  std::vector<Listed> entries;
  auto [count, record] = findDirectory(file);
  for (; count > 0; --count) {
    expectSignature(file, record, centralSignature);
    const uint64_t nameSize = readLittle(file, record + 28, 2);
    const Buffer extra = file.slice(record + 46 + nameSize, readLittle(file, record + 30, 2));
    const std::string name(file.slice(record + 46, nameSize).view());
    const uint64_t method = readLittle(file, record + 10, 2);
    if (method != storedMethod && method != deflateMethod)
      throw InputError(quote(name), " is compressed by the method ", method, ", and not by deflate");
    uint64_t storedSize = readLittle(file, record + 20, 4);
    uint64_t size = readLittle(file, record + 24, 4);
    uint64_t header = readLittle(file, record + 42, 4);
    readZip64Values(extra, {&size, &storedSize, &header});

    expectSignature(file, header, localSignature);
    const uint64_t start = header + 30 + readLittle(file, header + 26, 2) + readLittle(file, header + 28, 2);
    entries.push_back({name, file.slice(start, storedSize), method == deflateMethod, size,
                       readLittle(file, record + 16, 4)});
    record += 46 + nameSize + extra.size() + readLittle(file, record + 32, 2);
  }
  return entries;
}

}  // namespace

void writeZip(const std::vector<ZipEntry>& entries, const ByteSink& sink) {
  std::vector<std::vector<Buffer>> stored(entries.size());
  forEachInParallel(entries.size(), [&](size_t i) {
    stored[i] = entries[i].isCompressed ? std::vector{deflated(entries[i].pieces.at(0))} : entries[i].pieces;
  });
  std::string directory;
  uint64_t offset = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const ZipEntry& entry = entries[i];
    uint64_t size = 0;
    uint64_t checksum = 0;
    for (const Buffer& piece : entry.pieces) {
      size += piece.size();
      checksum = extendChecksum(checksum, piece);
    }
    const uint64_t storedSize = entry.isCompressed ? stored[i][0].size() : size;
    // Version needed, no flags, the method, and midnight.
    const std::string common = concat(little(zip64Version, 2), little(0, 2),
                                      little(entry.isCompressed ? deflateMethod : storedMethod, 2),
                                      little(0, 2), little(firstOfJanuary1980, 2), little(checksum, 4),
                                      little(seeZip64, 4), little(seeZip64, 4), little(entry.name.size(), 2));
    const std::string sizes = little(size, 8) + little(storedSize, 8);
    const std::string header = concat(localSignature, common, little(20, 2), entry.name,
                                      little(zip64Field, 2), little(16, 2), sizes);
    sink(header);
    for (const Buffer& piece : stored[i]) sink(piece.view());
    // After the extra field's length: no comment, disk 0 and no attributes.
    directory += concat(centralSignature, little(zip64Version, 2), common, little(28, 2), little(0, 10),
                        little(seeZip64, 4), entry.name, little(zip64Field, 2), little(24, 2), sizes,
                        little(offset, 8));
    offset += header.size() + storedSize;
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

std::map<std::string, Buffer> readZip(const Buffer& file,
                                      const std::function<bool(const std::string&)>& isWanted) {
  std::vector<Listed> listed = listEntries(file);
  if (isWanted) std::erase_if(listed, [&](const Listed& entry) { return !isWanted(entry.name); });
  // The weights come late in a bundle. They start early, so that the kernels can be done beside them.
  std::ranges::reverse(listed);
  forEachInParallel(listed.size(), [&](size_t i) {
    auto& [name, content, isCompressed, size, checksum] = listed[i];
    const std::optional<Buffer> plain = isCompressed ? inflated(content, size) : content;
    if (!plain || plain->size() != size || extendChecksum(0, *plain) != checksum)
      throw InputError("the checksum of ", quote(name), " is wrong");
    content = *plain;
  });
  std::map<std::string, Buffer> entries;
  for (const Listed& entry : listed) entries[entry.name] = entry.content;
  return entries;
}

}  // namespace kiln
