"""Figures, as the rows of a Markdown table."""

from dataclasses import dataclass

HEADER = "| Variant | Figure | Ratio | Target | Notes |\n|---|--:|--:|---|---|"


def rounded(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    baseline: float | None = None
    at_most: float | None = None
    """The target for the ratio to the baseline or, without one, for the value."""
    notes: str = ""

    def __str__(self) -> str:
        judged = self.value / self.baseline if self.baseline else self.value
        ratio = f"{judged:.2f}" if self.baseline else ""
        target = ""
        if self.at_most is not None:
            target = f"≤ {self.at_most:g}: {'met' if judged <= self.at_most else 'MISSED'}"
        value = rounded(self.value)
        return f"| {self.name} | {value} {self.unit} | {ratio} | {target} | {self.notes} |"
