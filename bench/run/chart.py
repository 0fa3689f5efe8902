"""The ratios to the fastest peer, as bars to either side of 1 on a logarithmic scale."""

import math
from html import escape

from tables import number
from targets import Target

WIDTH = 760
ROW = 24
TOP = 44
LABELS = 250
EVEN = 400  # where a ratio of 1 stands
DOUBLING = 42


def chart(targets: list[Target]) -> str:
    estimates = {target.work: target.estimate for target in targets if target.estimate}
    height = TOP + ROW * len(estimates) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        '<text x="12" y="24" font-weight="bold">'
        "Tally's rate as a multiple of the fastest peer's, with its 95% interval"
        " (logarithmic scale)</text>",
    ]
    for row, (work, estimate) in enumerate(estimates.items()):
        y, value = TOP + ROW * row, estimate.value
        length, low, high = (DOUBLING * math.log2(x) for x in (value, estimate.low, estimate.high))
        parts += [
            f'<text x="{LABELS}" y="{y + 13}" text-anchor="end">{escape(work)}</text>',
            f'<rect x="{EVEN + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="17"'
            f' fill="{"#1f77b4" if value >= 1 else "#d95f02"}"/>',
            f'<path d="M{EVEN + low:.0f} {y + 8.5}H{EVEN + high:.0f}" stroke="#222"/>',
            f'<text x="{EVEN + max(high, 0) + 6:.0f}" y="{y + 13}">{number(value)}×</text>',
        ]
    parts += [f'<path d="M{EVEN} {TOP - 6}V{height - 12}" stroke="#222"/>', "</svg>"]
    return "\n".join(parts) + "\n"
