"""How often the recommended 95% interval holds on data that break the model: `make honesty`.

Each `honesty_of_*.py` beside this file has a list `SCENARIOS`. Arguments choose those whose file or name
contains one of them.
"""

import importlib
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from honesty_scenario import run


def scenarios(only=()):
    files = sorted(path.stem for path in Path(__file__).parent.glob("honesty_of_*.py"))
    return [
        scenario
        for file in files
        for scenario in importlib.import_module(file).SCENARIOS
        if not only or any(word in f"{file} {scenario.name}" for word in only)
    ]


def line(name):
    (scenario,) = (each for each in scenarios() if each.name == name)
    found = run(scenario)
    cells = [
        name + " ‡" * scenario.wild,
        f"{found.coverage:.1%}" + ", missed" * (not found.meets_goal(scenario.wild)),
        "" if math.isnan(found.peer) else f"{found.peer:.1%}",
        "" if math.isnan(found.width) else f"{found.width:.2f}",
        f"{found.promised:.0%}" + ("" if math.isnan(found.kept) else f" ({found.kept:.0%})"),
        f"{found.studies:,}",
    ]
    return f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |"


def main(only):
    print(
        "| Scenario | Recommended | Peer's default | Width | Promised (held) | Studies |\n" + "|---" * 6 + "|"
    )
    with ProcessPoolExecutor() as executor:
        for each in executor.map(line, [scenario.name for scenario in scenarios(only)]):
            print(each, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
