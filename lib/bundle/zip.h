// ZIP archives, always written as Zip64. Written here because the runtime may link nothing but zlib, and must
// use uncompressed entries in place.
#pragma once

#include <map>

#include "kiln/support/buffer.h"
#include "kiln/support/output_files.h"

namespace kiln {

struct ZipEntry {
  std::string name;
  std::vector<Buffer> pieces;  ///< the content, in order
  bool isCompressed = false;   ///< such an entry has one piece
};

void writeZip(const std::vector<ZipEntry>& entries, const ByteSink& sink);

bool isZip(const Buffer& file);
/// These also read archives without Zip64 records, and throw InputError.
bool hasZipEntry(const Buffer& file, const std::string& name);
std::map<std::string, Buffer> readZip(const Buffer& file);

}  // namespace kiln
