"""Prints the results as Markdown tables, with a row for each workload."""

from collections.abc import Callable
from statistics import median

from contest import typical_time
from entrant import Entrant
from programs import BURN, GGML, OURS

# For each workload, the best form of each program.
Results = dict[str, dict[str, Entrant]]


def print_tables(results: Results, programs: list[str], rounds: int, repeat: int) -> None:
    def table(
        title: str,
        cell: Callable[[Entrant], str],
        times: Callable[[Entrant], list[float]] | None = None,
    ) -> None:
        header = ["Workload", *programs, *(["Ratio"] if times else [])]
        lines = [header, ["---", *["---:"] * (len(header) - 1)]]
        for name, row in results.items():
            cells = [cell(row[program]) if program in row else "none" for program in programs]
            lines.append([name, *cells, *([ratio(row, times)] if times else [])])
        print(f"\n{title}\n")
        for label, *cells in lines:
            print(f"| {label:10} |", *(f"{text:>14} |" for text in cells))

    print(f"Adapter: {next(iter(results.values()))[OURS].adapter}")
    print(f"Ratio: the time of the faster of {BURN} and {GGML} over that of {OURS}, in one round")
    table(
        f"Fastest of {repeat} calls, ms. Times and ratios are medians of {rounds} rounds",
        lambda entrant: f"{typical_time(entrant):,.2f}",
        lambda entrant: entrant.fastest,
    )
    table(
        "First call with cold shader caches, ms",
        lambda entrant: f"{entrant.first[0]:,.1f}",
        lambda entrant: entrant.first[:1],
    )
    table("Largest difference from float64", lambda entrant: f"{entrant.error:.1e}")
    table("Fastest right form", lambda entrant: entrant.form.name)


def ratio(row: dict[str, Entrant], times: Callable[[Entrant], list[float]]) -> str:
    """The lesser of the peers' ratios, each of which is a median over the rounds."""
    ratios = [
        median(
            theirs / ours for theirs, ours in zip(times(row[peer]), times(row[OURS]), strict=True)
        )
        for peer in (BURN, GGML)
        if peer in row
    ]
    return f"{min(ratios):.2f}×" if ratios else "none"
