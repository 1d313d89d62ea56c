#include <png.h>
#include <turbojpeg.h>

#include <algorithm>

#include <libexif/exif-data.h>

#include "kiln/support/error.h"
#include "lib/expr/channels.h"
#include "lib/media/media.h"

namespace kiln {
namespace {

constexpr std::string_view pngSignature = "\x89PNG";
constexpr std::string_view jpegSignature = "\xff\xd8\xff";

/// Red, green, blue and alpha, row by row.
struct Pixels {
  Pixels(int64_t height, int64_t width) : height(height), width(width) {
    if (height * width > Expr::largestSize / 4)
      throw InputError("it has ", width, " by ", height, " pixels, which is too many; scale it down");
    bytes.resize(4 * height * width);
  }

  int64_t height;
  int64_t width;
  std::vector<uint8_t> bytes;
  int orientation = 1;  ///< as EXIF numbers it
};

InputError damaged(const char* reason) {
  return InputError("cannot decode it (", reason, "); save it again as an RGB picture");
}

Pixels decodePng(const Buffer& file) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, void (*)(png_imagep)> owner(&image, png_image_free);
  if (png_image_begin_read_from_memory(&image, file.data(), file.size()) == 0) throw damaged(image.message);
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // libpng would take 16-bit values for linear light.
  Pixels pixels(image.height, image.width);
  if (png_image_finish_read(&image, nullptr, pixels.bytes.data(), 0, nullptr) == 0)
    throw damaged(image.message);
  return pixels;
}

Pixels decodeJpeg(const Buffer& file) {
  const auto* data = reinterpret_cast<const uint8_t*>(file.data());
  const std::unique_ptr<void, void (*)(tjhandle)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  if (tj3DecompressHeader(decoder.get(), data, file.size()) != 0)
    throw damaged(tj3GetErrorStr(decoder.get()));
  Pixels pixels(tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT), tj3Get(decoder.get(), TJPARAM_JPEGWIDTH));
  if (tj3Decompress8(decoder.get(), data, file.size(), pixels.bytes.data(), 0, TJPF_RGBA) != 0)
    throw damaged(tj3GetErrorStr(decoder.get()));
  // Cameras store a picture as the sensor saw it, and note which way is up.
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(exif_data_new_from_data(data, file.size()),
                                                            exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry && entry->size >= 2)
    pixels.orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return pixels;
}

Pixels upright(Pixels stored) {
  const int orientation = stored.orientation;
  if (orientation < 2 || orientation > 8) return stored;
  const bool isTransposed = orientation >= 5;
  const bool flipsRows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool flipsColumns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  Pixels turned = isTransposed ? Pixels(stored.width, stored.height) : Pixels(stored.height, stored.width);
  for (int64_t row = 0; row < stored.height; ++row) {
    for (int64_t column = 0; column < stored.width; ++column) {
      const int64_t y = flipsRows ? stored.height - 1 - row : row;
      const int64_t x = flipsColumns ? stored.width - 1 - column : column;
      std::copy_n(&stored.bytes[4 * (row * stored.width + column)], 4,
                  &turned.bytes[4 * (isTransposed ? x * turned.width + y : y * turned.width + x)]);
    }
  }
  return turned;
}

/// ITU-R 601, in Pillow's fixed point.
int greyOf(const uint8_t* pixel) {
  return (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16;
}

}  // namespace

bool isPicture(const Buffer& file) {
  return file.view().starts_with(pngSignature) || file.view().starts_with(jpegSignature);
}

Array decodePicture(const Buffer& file, const Parameter& input) {
  const Pixels pixels = upright(file.view().starts_with(pngSignature) ? decodePng(file) : decodeJpeg(file));
  const Shape& wanted = input.shape;
  const size_t rank = wanted.size();
  const bool hasChannelsLast = rank >= 3 && countsChannels(wanted.back());
  const bool isPlanar = rank == 2 || (rank >= 3 && !hasChannelsLast && countsChannels(wanted[rank - 3]));
  const int64_t channels = rank == 2         ? 1
                           : isPlanar        ? wanted[rank - 3].constant()
                           : hasChannelsLast ? wanted.back().constant()
                                             : 3;
  std::vector<int64_t> shape = isPlanar ? std::vector{channels, pixels.height, pixels.width}
                                        : std::vector{pixels.height, pixels.width, channels};
  if (rank == 2) shape.erase(shape.begin());
  if (rank > 3) shape.insert(shape.begin(), rank - 3, 1);
  // No file says how a model wants its floats scaled, and a guess would give a plausible wrong answer.
  const auto fits = [](const Expr& dimension, int64_t size) {
    return !dimension.isConstant() || dimension == size;
  };
  if (input.type != ElementType::Uint8 || !std::ranges::equal(wanted, shape, fits)) {
    throw InputError("it is uint8", shape, ", but ", quote(input.name), " takes ", input.type, wanted,
                     "; have the model resize and normalise it, by converting with --preprocess ", input.name,
                     "=\"{mean: ..., std: ...}\"");
  }
  const int64_t count = pixels.height * pixels.width;
  std::string bytes(count * channels, '\0');
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      bytes[isPlanar ? channel * count + i : i * channels + channel] =
          static_cast<char>(channels == 1 ? greyOf(&pixels.bytes[4 * i]) : pixels.bytes[4 * i + channel]);
    }
  }
  return {ElementType::Uint8, shape, Buffer(std::move(bytes))};
}

}  // namespace kiln
