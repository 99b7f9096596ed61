"""Lets the forms of all programs take turns on one workload, and picks each program's best."""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from entrant import Disqualified, Entrant
from programs import OURS, Form
from workloads import Workload

# A machine's drift does not explain a form that is this many times as slow as its program's best.
HOPELESS = 3


def hold_contest(
    workload: Workload, forms: list[Form], rounds: int, repeat: int
) -> dict[str, Entrant]:
    """The fastest right form of each program that has one."""
    with TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs")
        inputs.mkdir()
        expected = workload.write(inputs)
        entrants = [Entrant(form, workload, inputs, expected) for form in forms]
        for number in range(1, rounds + 1):
            print(f"  Round {number}", file=sys.stderr)
            entrants = [entrant for entrant in entrants if takes_turn(entrant, repeat)]
            best = best_forms(entrants)
            entrants = [
                entrant
                for entrant in entrants
                if typical_time(entrant) <= HOPELESS * typical_time(best[entrant.form.program])
            ]
            # So that a steady drift favours neither end of the list.
            entrants.reverse()
    return best_forms(entrants)


def takes_turn(entrant: Entrant, repeat: int) -> bool:
    """Runs a form once, and tells whether it stays in the contest."""
    try:
        entrant.run(repeat)
    except Disqualified as reason:
        if entrant.form.program == OURS:
            sys.exit(f"{OURS} {reason}")
        print(f"    {entrant.form} {reason}", file=sys.stderr)
        return False
    outcome = f"{entrant.fastest[-1]:,.2f} ms, error {entrant.error:.1e}"
    print(f"    {entrant.form}: {outcome}", file=sys.stderr)
    return True


def typical_time(entrant: Entrant) -> float:
    return median(entrant.fastest)


def best_forms(entrants: list[Entrant]) -> dict[str, Entrant]:
    best: dict[str, Entrant] = {}
    for entrant in sorted(entrants, key=typical_time):
        best.setdefault(entrant.form.program, entrant)
    return best
