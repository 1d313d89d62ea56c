// Decides the shape of each input, from the model and the options. Private to this folder.
#pragma once

#include <set>

#include <onnx/onnx_pb.h>

#include "lib/onnx/import.h"
#include "lib/onnx/namesakes.h"

namespace kiln {

using Extents = std::vector<ExtentChoice>;

Extents declaredExtents(const onnx::ValueInfoProto& value);

class InputShapes {
 public:
  /// Throws UsageError if the options do not fit the graph.
  InputShapes(const onnx::GraphProto& graph, const ImportOptions& options);
  Shape of(const onnx::ValueInfoProto& input, Namesakes& namesakes) const;

 private:
  void chooseBatch(const onnx::GraphProto& graph, const ImportOptions& options);
  /// Pinning one extent pins the others of its name, unless the user says that they differ.
  void notePins(const onnx::ValueInfoProto& input, const Extents& chosen, const char* flag);

  SizeValues typicalSizes_;
  std::map<std::string, Extents> chosen_;
  std::map<std::string, std::set<ExtentChoice>> pins_;
};

}  // namespace kiln
