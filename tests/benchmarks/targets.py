"""The table of targets with which a benchmark ends."""

import math
import statistics


def print_row(*cells, is_heading=False):
    print("\n" * is_heading + "| " + " | ".join(map(str, cells)) + " |", flush=True)
    if is_heading:
        print("|---" * len(cells) + "|")


class Targets:
    def __init__(self):
        self.rows = []

    def target(self, title, value, least=0.0, most=math.inf):
        """With no limit, it is only reported."""
        wanted = f"at least {least}" if least else f"at most {most}" if most < math.inf else ""
        comparison = "met" if least <= value <= most else "MISSED"
        self.rows.append((title, f"{value:.2f}", wanted, wanted and comparison))

    def mean(self, title, ratios, **limits):
        """`ratios` are by case."""
        self.target(f"{title}, geometric mean", statistics.geometric_mean(ratios.values()), **limits)

    def worst(self, title, ratios, **limits):
        case = (max if "most" in limits else min)(ratios, key=ratios.get)
        self.target(f"{title}, at worst ({case})", ratios[case], **limits)

    def show(self):
        """Prints the table, and says whether any target was missed."""
        if self.rows:
            print_row("Target", "Measured", "Wanted", "", is_heading=True)
        for row in self.rows:
            print_row(*row)
        return any("MISSED" in row for row in self.rows)
