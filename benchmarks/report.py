"""Markdown tables that are printed a row at a time, since a row can take minutes."""

from collections.abc import Sequence


def print_row(cells: Sequence[str]) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(titles: Sequence[str]) -> None:
    """Start a Markdown table."""
    print_row(titles)
    print_row(["---"] * len(titles))


def figure(value: float, digits: int = 3) -> str:
    """Round to significant digits, but write large numbers out in full."""
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}"
