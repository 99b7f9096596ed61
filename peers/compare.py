"""Times wgpu-attention beside its peers on the same inputs. `peers/run` calls this."""

import argparse
import sys
from pathlib import Path

from contest import hold_contest
from programs import list_forms
from tables import print_tables
from workloads import WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("peers/run", description="Times wgpu-attention and its peers.")
    parser.add_argument("workloads", nargs="*", help=f"some of {', '.join(WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each program takes")
    parser.add_argument("--repeat", type=int, default=3, help="timed calls in each turn")
    parser.add_argument("--torch", action="store_true", help="add PyTorch's native CPU attention")
    for place in ("--ours", "--peers"):
        parser.add_argument(place, type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"no workload is named {unknown.pop()}")
    if min(arguments.rounds, arguments.repeat) < 1:
        parser.error("--rounds and --repeat must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    forms = list_forms(arguments.ours.resolve(), arguments.peers.resolve(), arguments.torch)
    programs = list(dict.fromkeys(form.program for form in forms))

    results = {}
    for name in arguments.workloads or WORKLOADS:
        print(f"Timing {name}", file=sys.stderr)
        results[name] = hold_contest(WORKLOADS[name], forms, arguments.rounds, arguments.repeat)
    print_tables(results, programs, arguments.rounds, arguments.repeat)

    missing = [
        f"{program} on {name}"
        for name, row in results.items()
        for program in programs
        if program not in row
    ]
    if missing:
        sys.exit(f"No form gave a right result for {', '.join(missing)}")


if __name__ == "__main__":
    main()
