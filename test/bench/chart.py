"""Draws the slowdowns of the exact profilers as an SVG bar chart."""

import statistics
from html import escape

from compare import Result

MAX_RATIO = 12  # the bar of a higher ratio is cut
LEFT, UNIT, ROW = 190, 36, 19


def label(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def draw(table: dict[str, dict[str, Result]], tools: list[str]) -> str:
    parts = [
        label(12, 24, "Wall time against no profiler (shorter is better)", 'font-weight="bold"')
    ]
    y = 30
    for program, results in table.items():
        y += 10
        parts.append(label(12, y + 13, program, 'font-weight="bold"'))
        for tool in tools:
            result = results[tool]
            ratio = MAX_RATIO if result.error else statistics.median(result.wall)
            width = min(ratio, MAX_RATIO) * UNIT
            colour = "#1a73c8" if tool == tools[0] else "#aab2bd"
            parts.append(label(LEFT - 8, y + 13, tool, 'text-anchor="end"'))
            parts.append(
                f'<rect x="{LEFT}" y="{y + 2}" width="{width:.0f}" height="14" fill="{colour}"/>'
            )
            text = result.error or f"{ratio:.2f}×" + (" (bar cut)" if ratio > MAX_RATIO else "")
            parts.append(label(LEFT + width + 6, y + 13, text))
            y += ROW
    parts.append(f'<path d="M{LEFT + UNIT} 36V{y + 4}" stroke="#222" stroke-dasharray="2 3"/>')
    parts.append(label(LEFT + UNIT, y + 18, "1×", 'text-anchor="middle"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="750" height="{y + 28}" fill="#222" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
