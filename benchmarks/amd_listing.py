"""Counts the instructions and the multiply-adds in the loops of AMD's machine code.

Both sides of a branch count. Waits and scheduling hints do not, since they take no slot of their own.
"""

import re
from dataclasses import dataclass

HINTS = re.compile(r"s_(waitcnt|delay_alu|clause|nop|code_end)")
SCALAR_PRODUCT = re.compile(r"v_(dual_)?(fma|fmac|fmaak|fmamk|mad|mac)(_mix)?_f(16|32)")
PAIRED_PRODUCT = re.compile(r"v_(pk_fmac?_f16|dot2)")


@dataclass
class Count:
    instructions: int = 0
    multiply_adds: int = 0  # of one lane

    @property
    def density(self) -> float:
        return self.multiply_adds / self.instructions


@dataclass
class Listing:
    code: list[str]
    loops: dict[int, int]  # where each ends, by where it starts
    lanes: int

    @staticmethod
    def parse(text: str, lanes: int) -> "Listing":
        listing = Listing([], {}, lanes)
        blocks: dict[str, int] = {}
        for line in text.splitlines():
            words = line.split(";")[0].split()
            if line.startswith("BB"):
                blocks[words[0].rstrip(":")] = len(listing.code)
            elif words[:2] == ["(then", "repeated"]:
                listing.code += [listing.code[-1]] * int(words[2])
            elif line.startswith("\t") and words:
                listing.code.append(" ".join(words))
                if "branch" in words[0] and words[1] in blocks:
                    listing.loops[blocks[words[1]]] = len(listing.code)
        return listing

    def multiply_adds_in(self, instruction: str) -> int:
        if instruction.startswith("v_wmma"):
            return 16 * 16 * 16 // self.lanes
        if instruction.startswith("v_dot4"):
            return 4
        return len(SCALAR_PRODUCT.findall(instruction)) + 2 * len(PAIRED_PRODUCT.findall(instruction))

    def trips_of(self, start: int) -> int:
        """It is 1 unless a scalar register counts from 0 to a constant."""
        body = self.code[start : self.loops[start]]
        steps = {}
        for name, target, *sources in (
            line.replace(",", "").split() for line in body if line.startswith("s_add_")
        ):
            if name.endswith("32") and target in sources and (step := min(sources)).isdigit():
                steps[target] = int(step)
        for line in body:
            test = re.fullmatch(r"s_cmpk?_(?:lt|ge)_[iu]32 (s\d+), (\d\w*)", line)
            if test and test[1] in steps:
                return -(-int(test[2], 0) // steps[test[1]])
        return 1

    def count(self, start: int, end: int) -> Count:
        """One pass through this range, with all the trips of the loops inside it."""
        total, at = Count(), start
        while at < end:
            if at > start and at in self.loops:
                inner, trips = self.count(at, self.loops[at]), self.trips_of(at)
                total.instructions += trips * inner.instructions
                total.multiply_adds += trips * inner.multiply_adds
                at = self.loops[at]
                continue
            total.instructions += not HINTS.match(self.code[at])
            total.multiply_adds += self.multiply_adds_in(self.code[at])
            at += 1
        return total

    def hot_loops(self) -> list[Count]:
        """One trip of each outermost loop that multiplies, the busiest first. Without any, the whole kernel."""
        counts = [
            self.count(start, end)
            for start, end in self.loops.items()
            if not any(other < start < other_end for other, other_end in self.loops.items())
        ]
        busy = sorted(
            (count for count in counts if count.multiply_adds > 1), key=lambda count: -count.multiply_adds
        )
        return busy or [self.count(0, len(self.code))]
