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
/// Reads and verifies all the entries, or those whose names are wanted. Also reads archives without Zip64
/// records. Throws InputError.
std::map<std::string, Buffer> readZip(const Buffer& file,
                                      const std::function<bool(const std::string&)>& isWanted = {});

}  // namespace kiln
