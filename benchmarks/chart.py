"""Draws each peer's median latency as a multiple of kiln's, on a logarithmic axis."""

import math
from html import escape
from typing import Any

from tables import title_of

WIDTH, LEFT, RIGHT, TOP = 860, 290, 56, 82
BAR, GAP = 13, 12
# Told apart with any kind of colour blindness.
COLOURS = ["#0072b2", "#e69f00", "#8c8c8c", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000"]
IN_LEGEND_ROW = 4


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def draw_chart(latency: dict[str, Any]) -> str:
    peers = list(dict.fromkeys(name for records in latency.values() for name in records if name != "kiln"))
    # Each row has a bar for the peers that ran it, with the peer's number.
    rows = {
        title_of(model, case): {
            index: records[peer]["cases"][case]["median_ratio"]
            for index, peer in enumerate(peers)
            if case in records.get(peer, {}).get("cases", {})
        }
        for model, records in latency.items()
        for case in records["kiln"]["cases"]
    }
    powers = [0.0, *(math.log2(ratio) for ratios in rows.values() for ratio in ratios.values())]
    low, high = math.floor(min(powers) - 0.5), math.ceil(max(powers) + 0.01)
    bottom = TOP + sum(BAR * max(len(ratios), 1) + GAP for ratios in rows.values())

    def place(power: float) -> float:
        return LEFT + (power - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        box(0, 0, WIDTH, bottom + 28, "white"),
        text(WIDTH / 2, 20, "Median latency as a multiple of kiln's: to the right, kiln is faster", "middle"),
    ]
    for power in range(low, high + 1):
        parts.append(box(place(power) - 0.5, TOP - 4, 1, bottom - TOP + 4, "#e4e4e4" if power else "#222"))
        label = "kiln" if power == 0 else f"{2**power}" if power > 0 else f"1/{2**-power}"
        parts.append(text(place(power), bottom + 16, label, "middle"))
    for index, peer in enumerate(peers):
        x, y = 40 + index % IN_LEGEND_ROW * 200, 33 + index // IN_LEGEND_ROW * 18
        parts += [box(x, y, 11, 11, COLOURS[index]), text(x + 16, y + 10, peer)]
    top = TOP
    for title, ratios in rows.items():
        height = BAR * max(len(ratios), 1)
        parts.append(text(LEFT - 12, top + height / 2 + 4, title, "end"))
        for line, (index, ratio) in enumerate(ratios.items()):
            y = top + line * BAR
            left, right = sorted([place(0), place(math.log2(ratio))])
            parts.append(box(left, y, right - left, BAR - 2, COLOURS[index]))
            label = f"{ratio:.{2 if ratio < 10 else 0}f}"
            parts.append(
                text(right + 4, y + 10, label) if ratio >= 1 else text(left - 4, y + 10, label, "end")
            )
        top += height + GAP
    size = f'width="{WIDTH}" height="{bottom + 28}" font-family="sans-serif" font-size="12" fill="#222"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
