#include "tools/kiln/poprt/show.h"

#include "tools/kiln/console.h"

namespace kiln::tool {
namespace {

void showPort(const char* role, const ModelOutline::Port& port) {
  Integers shape;
  for (const ExtentChoice& dimension : port.shape)
    shape.push_back(std::holds_alternative<int64_t>(dimension) ? std::get<int64_t>(dimension) : 0);
  printLine(role, ' ', port.name, ": dtype - ", port.type, ", shape - ", shape);
}

void showBytes(const char* role, const Tensors& tensors) {
  Expr total;
  for (const Tensor* tensor : tensors) {
    if (tensor->defaultValue()) continue;
    const Expr bytes = product(tensor->shape()) * byteSize(tensor->type());
    printLine(role, ' ', tensor->name(), ": dtype - ", tensor->type(), ", shape - ", tensor->shape(),
              ", bytes - ", bytes);
    total = total + bytes;
  }
  printLine("Total ", lowerCase(role), " bytes: ", total);
}

}  // namespace

void showPorts(const std::string& path) {
  const ModelOutline model = outlineModel({path});
  for (const ModelOutline::Port& port : model.inputs) showPort("Input", port);
  for (const ModelOutline::Port& port : model.outputs) showPort("Output", port);
}

void showPortBytes(const JobOptions& options) {
  const std::unique_ptr<Ir> ir = importModel(options.model, options.import).ir;
  showBytes("Input", ir->getMainGraph().inputs());
  showBytes("Output", ir->getMainGraph().outputs());
}

void showPasses() {
  std::vector<Strings> rows;
  for (const auto& [name, state] : describePasses())
    rows.push_back({name, Strings{"on", "off", "always"}[static_cast<size_t>(state)]});
  printTable(rows);
}

}  // namespace kiln::tool
