// Uncompressed ZIP archives, always Zip64. Written here because the runtime may link nothing but zlib, and
// must use the entries in place.
#pragma once

#include <map>

#include "kiln/support/buffer.h"
#include "kiln/support/output_files.h"

namespace kiln {

struct ZipEntry {
  std::string name;
  std::vector<Buffer> pieces;  ///< the content, in order
};

void writeZip(const std::vector<ZipEntry>& entries, const ByteSink& sink);

bool isZip(const Buffer& file);
/// Also reads archives without Zip64 records. Throws InputError.
std::map<std::string, Buffer> readZip(const Buffer& file, bool verifiesChecksums = true);

}  // namespace kiln
