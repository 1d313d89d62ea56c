#include <sndfile.h>

#include <algorithm>
#include <cmath>

#include "kiln/support/error.h"
#include "lib/media/media.h"

namespace kiln {

bool isWave(const Buffer& file) { return file.size() >= 12 && file.view().substr(8, 4) == "WAVE"; }

Sound readSound(const std::string& path, const Parameter& input) {
  const bool isPcm = input.type == ElementType::Int16;
  const Shape& wanted = input.shape;
  if ((!isReal(input.type) && !isPcm) || wanted.empty())
    throw InputError("it is a sound, but ", quote(input.name), " takes ", input.type, wanted,
                     "; give a .npy file");
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file(sf_open(path.c_str(), SFM_READ, &info), sf_close);
  if (!file)
    throw InputError("cannot decode it (", sf_strerror(nullptr), "); save it again as a PCM WAV file");
  std::vector<double> interleaved(countElements({info.frames, info.channels}));
  const int64_t frames = sf_readf_double(file.get(), interleaved.data(), info.frames);

  const bool keepsChannels = wanted.size() >= 2 && wanted[wanted.size() - 2] == info.channels;
  std::vector<int64_t> shape(wanted.size(), 1);
  // Time is the last axis, unless that is a single channel.
  shape[wanted.size() - (wanted.size() >= 2 && wanted.back() == 1 && !keepsChannels ? 2 : 1)] = frames;
  if (keepsChannels) shape[shape.size() - 2] = info.channels;
  std::vector<double> samples(countElements(shape));
  for (int64_t i = 0; i < frames * info.channels; ++i) {
    const int64_t channel = keepsChannels ? i % info.channels : 0;
    samples[channel * frames + i / info.channels] += interleaved[i] / (keepsChannels ? 1 : info.channels);
  }
  if (isPcm) {
    for (double& sample : samples) sample = std::clamp(std::round(sample * 32768), -32768.0, 32767.0);
  }
  return {Array::ofReals(input.type, shape, samples), info.samplerate};
}

}  // namespace kiln
