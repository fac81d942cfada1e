"""The headline figures of a run, as an SVG of paired bars."""

from collections.abc import Iterator, Mapping, Sequence
from xml.sax.saxutils import escape

from .report import Figure, rounded

_NATIVE = "native mcp filter"
# A row, one of its figures, a title, and what the baseline is.
CHARTED = [
    ("small", "Toolgate", "200 B call", _NATIVE),
    ("stateful", "Toolgate", "200 B call in an MCP session", _NATIVE),
    ("large", "Toolgate", "64 KB of arguments", _NATIVE),
    ("large", "Toolgate, redacting every tenth row", "64 KB, with redaction", _NATIVE),
    ("cedar", "Toolgate", "200 B call with Cedar and audit", "native mcp + ext_authz"),
]

WIDTH, BARS_START, LONGEST_BAR = 780, 230, 380
TOP, PAIR_HEIGHT, BAR_HEIGHT = 44, 52, 18
GREY, BLUE = "#9aa4af", "#0b62c4"


def chart(rows: Mapping[str, Sequence[Figure]]) -> str:
    pairs = [
        (title, baseline_name, figure)
        for row, name, title, baseline_name in CHARTED
        for figure in rows.get(row, ())
        if figure.name == name
    ]
    longest = max((max(each.value, each.baseline or 0) for *_, each in pairs), default=1)

    def bar(top: int, colour: str, name: str, value: float, unit: str) -> Iterator[str]:
        length = round(LONGEST_BAR * value / longest)
        size = f'width="{length}" height="{BAR_HEIGHT}"'
        yield f'<rect x="{BARS_START}" y="{top}" {size} fill="{colour}"/>'
        yield _text(BARS_START + length + 6, top + 14, f"{rounded(value)} {unit}, {name}")

    height = TOP + PAIR_HEIGHT * len(pairs)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 24, "CPU time for one call. Shorter is better."),
    ]
    for place, (title, baseline_name, figure) in enumerate(pairs):
        top = TOP + PAIR_HEIGHT * place
        parts.append(_text(12, top + BAR_HEIGHT + 5, title))
        parts.extend(bar(top, GREY, baseline_name, figure.baseline or 0, figure.unit))
        parts.extend(bar(top + BAR_HEIGHT + 2, BLUE, "Toolgate", figure.value, figure.unit))
    return "\n".join([*parts, "</svg>\n"])


def _text(x: int, y: int, words: str) -> str:
    return f'<text x="{x}" y="{y}">{escape(words)}</text>'
