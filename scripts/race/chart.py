"""Draw the race's table, read from standard input, as an SVG of gaul's time beside that of the best peer in budget."""

import re
import sys

ROW, LEFT, WIDTH = 34, 130, 520
GAUL, PEER = "#1f6feb", "#9aa4af"


def times(table: str) -> list[tuple[str, float, float]]:
    """Each job that gaul got right, with its seconds and its lead."""
    rows = re.findall(r"^\| (\S+) \|.* ([\d.]+) s, \d+ MB \| ([\d.]+)x of", table, flags=re.MULTILINE)
    return [(job, float(seconds), float(lead)) for job, seconds, lead in rows]


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, length: float, colour: str, label: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.0f}" height="12" fill="{colour}"/>' + text(x + length + 6, y + 10, label)


def chart(jobs: list[tuple[str, float, float]]) -> str:
    scale = WIDTH / max((seconds * max(lead, 1) for _, seconds, lead in jobs), default=1)
    parts = [bar(LEFT, 10, 12, GAUL, "gaul"), bar(LEFT + 70, 10, 12, PEER, "best peer within the memory budget")]
    for row, (job, seconds, lead) in enumerate(jobs):
        top = 36 + row * ROW
        parts.append(text(LEFT - 8, top + 17, job, "end"))
        parts.append(bar(LEFT, top, seconds * scale, GAUL, f"{seconds:.1f} s, {lead:.1f}x"))
        parts.append(bar(LEFT, top + 13, seconds * lead * scale, PEER, f"{seconds * lead:.1f} s"))
    size = f'width="{LEFT + WIDTH + 90}" height="{40 + len(jobs) * ROW}"'
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>",
    ])


if __name__ == "__main__":
    print(chart(times(sys.stdin.read())))
