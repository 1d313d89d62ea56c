// Implements --preprocess, which puts the preparation of a picture in front of a model's input.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

struct Preprocessing {
  enum class Fit : uint8_t { Stretch, Crop, Letterbox };

  Fit fit = Fit::Stretch;
  Integers
      size;  ///< The height and the width that the model gets. By default they are those that it declares.
  Integers resize;  ///< A picture that is cropped is first resized to cover this, which by default is `size`.
  std::string interpolation = "linear";
  bool antialiases = true;
  double fill = 114;  ///< The grey of a letterbox's bars, out of 255.
  bool isBgr = false;
  std::optional<bool> hasChannelsLast;
  std::optional<double> scale;
  /// Each has one number, or one for each channel in the model's order.
  std::vector<double> mean{0};
  std::vector<double> deviation{1};
};

/// Adds the uint8 input `name`, with the channels last, and returns what the model takes in place of an input
/// of this type and shape. Throws UsageError.
Tensor* addPictureInput(Graph& graph, const std::string& name, ElementType type, const Shape& shape,
                        const Preprocessing& options);

}  // namespace kiln
