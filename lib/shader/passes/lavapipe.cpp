// lavapipe runs a subgroup in the lanes of one SIMD register, and compiles with LLVM. Each workaround here
// changes how fast a kernel is, and none changes a result.
#include "lib/shader/passes/passes.h"

namespace kiln::shader {
namespace {

using enum ElementType;
using enum Opcode;

class Workarounds {
 public:
  explicit Workarounds(const Target& target) : quirks_(target.quirks), lanes_(target.simdWidth) {}

  std::optional<Id> operator()(Builder& b, Instruction& instruction) {
    const Op op = instruction.op;
    followBranches(b, instruction);
    if (quirks_.scalarisesVaryingLoads) {
      if (op == Op::Bind && instruction.name == Builder::localName) nameLanes(b, instruction.operands[0]);
      if (op == Op::NonNegative) makeUniform(b, instruction.expr);
      if (op == Op::Load) return loadLanes(b, instruction);
    }
    if (op == Op::Store && quirks_.scalarisesStores) return storeLanes(b, instruction);
    if (op == Op::KeepInStep && quirks_.serialisesSums) return keepInStep(b, instruction.operands);
    if (op == Op::Apart && quirks_.isSlowOnLongBlocks) return branchAlways(b);
    return std::nullopt;
  }

 private:
  void followBranches(Builder& b, const Instruction& instruction) {
    if (instruction.op == Op::If && b.varies(instruction.operands[0])) {
      branches_.push_back({instruction.operands[0], b.apply(Not, {instruction.operands[0]})});
    } else if (opensBlock(instruction.op)) {
      branches_.emplace_back();
    } else if (instruction.op == Op::Else) {
      branches_.back()[0] = branches_.back()[1];
    } else if (instruction.op == Op::End) {
      branches_.pop_back();
    }
  }

  /// These come before any loop, because lavapipe forgets that a value is a constant once it has left one.
  void nameLanes(Builder& b, Id lane) {
    for (int64_t number = 0; number < lanes_; ++number)
      isLane_.push_back(b.apply(Equal, {lane, b.integer(number)}));
  }

  /// 8n + lane >= 0 exactly when n >= 0, which is the same in every lane.
  void makeUniform(Builder& b, Expr& test) const {
    if (!test.mentions(b.lane())) return;
    const Expr coarse = floorDiv(test, lanes_);
    if (!coarse.mentions(b.lane())) test = coarse;
  }

  /// A condition as it is in the first lane, if it can hold in no other lane without holding there.
  static std::optional<Id> inFirstLane(Builder& b, Id condition) {
    if (!b.varies(condition)) return condition;
    const Instruction test = b[condition];
    if (test.op == Op::NonNegative && !b.varies(test.expr + b.lane()))
      return b.condition({test.expr + b.lane()});
    if (test.op != Op::Apply || test.opcode != And) return std::nullopt;
    const std::optional<Id> first = inFirstLane(b, test.operands[0]);
    const std::optional<Id> second = inFirstLane(b, test.operands[1]);
    return first && second ? std::optional(b.both(*first, *second)) : std::nullopt;
  }

  /// A load whose address differs by lane is eight scalar loads. So every lane reads the same adjacent
  /// elements and keeps its own, which lavapipe folds into one vector load.
  std::optional<Id> loadLanes(Builder& b, Instruction& load) {
    // That is in bounds only if the first lane's element is, and a branch that varies does not promise that.
    Id& guard = load.operands[1];
    for (const auto& branch : branches_) guard = b.both(guard, branch[0]);
    const Expr firstLane = load.expr - b.lane();
    if (isLane_.empty() || byteSize(load.format) != 4 || b.varies(firstLane)) return std::nullopt;
    const std::optional<Id> firstGuard = inFirstLane(b, guard);
    if (!firstGuard) return std::nullopt;
    Id value;
    for (int first = 0; first < lanes_; first += quad) {
      const Id four = b.add({.op = Op::Load,
                             .type = {load.type.element, quad},
                             .operands = {load.operands[0], *firstGuard, {}},
                             .format = load.format,
                             .expr = firstLane + first});
      for (int i = 0; i < quad; ++i)
        value = value ? b.select(isLane_[first + i], b.component(four, i), value) : b.component(four, i);
    }
    return b.varies(guard) ? b.select(guard, value, b.zero(load.type)) : value;
  }

  /// A store through an address is eight scalar stores, even if all lanes agree. Only to a binding does
  /// lavapipe make a uniform store once, so the lanes are sent there as four 64-bit words.
  std::optional<Id> storeLanes(Builder& b, const Instruction& store) const {
    constexpr int64_t leastBindingBytes = 128 << 20;
    const Array& result = b.arrayOf(store.operands[0]);
    const Expr firstLane = store.expr - b.lane();
    // The application's own buffer need only have an address.
    if (lanes_ != 2 * quad || store.format != Float32 || result.isPinned || b.varies(store.operands[1]) ||
        b.varies(firstLane) || mod(firstLane, lanes_) != 0 ||
        !provablyLess(result.bytes(), leastBindingBytes))
      return std::nullopt;
    b.shader().bindsResult = true;
    const Id index = b.index(floorDiv(firstLane, lanes_));
    b.when(store.operands[1], [&] {
      const Type type(Uint64, quad);
      const Id words = b.call("allLanes", type, {b.bitcast(store.operands[2], Uint32)});
      b.add({.op = Op::Put, .type = type, .operands = {store.operands[0], index, words}, .format = Uint64});
    });
    return Id();
  }

  /// Left alone, LLVM finishes one sum after another, each just before its store or the end of its loop. That
  /// is slow, since a sum waits on itself and the operands that the sums share are spilled. So every sum is
  /// made to depend on all, through a value that is always zero.
  static Id keepInStep(Builder& b, const Ids& sums) {
    constexpr size_t fewestSums = 4;
    if (sums.size() < fewestSums) return {};
    Ids bits;
    Id all;
    for (const Id sum : sums) {
      bits.push_back(b.bitcast(b.read({sum}), Uint32));
      all = all ? b.apply(Xor, {all, bits.back()}) : bits.back();
    }
    const Id zero = b.apply(And, {b.builtin(Builtin::HiddenZero), all});
    for (size_t i = 0; i < sums.size(); ++i)
      b.assign({sums[i]}, b.bitcast(b.apply(Xor, {bits[i], zero}), Float32));
    return {};
  }

  /// With a long matmul and its stores in one basic block, LLVM compiles 20 times slower. No buffer is at the
  /// address 0, but the driver cannot know that.
  static Id branchAlways(Builder& b) {
    const Id address = b.add({Op::Address, Int64, {b.array(b.shader().arguments().back())}});
    return b.add({.op = Op::If, .operands = {b.apply(Not, {b.apply(Equal, {address, b.zero(Int64)})})}});
  }

  DriverQuirks quirks_;
  int64_t lanes_;
  Ids isLane_;
  /// For each open block whose condition differs by lane: what holds inside it, and in its else.
  std::vector<std::array<Id, 2>> branches_;
};

}  // namespace

void workAroundLavapipe(Shader& shader, const Target& target) {
  if (target.isSimd()) rewrite(shader, target, Workarounds(target));
}

}  // namespace kiln::shader
