"""Make up a click log: each display shows a few ads, of which one is clicked."""

import csv
import os
import random
from collections.abc import Iterable
from pathlib import Path

DISPLAYS = int(os.environ["DISPLAYS"])
ADS = max(20, DISPLAYS // 20)
PLACES = ["US>CA", "US>NY", "US>TX", "GB>H9", "CA>ON", "AU>02", "DE", "IN>16", ""]
chance = random.Random(1)


def write(name: str, header: str, rows: Iterable[Iterable[object]]) -> None:
    with open(f"data/{name}.csv", "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header.split())
        writer.writerows(rows)


def clicks_on(display: int) -> list[tuple[int, int, int]]:
    shown = sorted({int(ADS * chance.random() ** 3) for _ in range(chance.randint(2, 12))})
    clicked = chance.choice(shown)
    return [(display, ad, int(ad == clicked)) for ad in shown]


Path("data").mkdir(exist_ok=True)
write("ads", "ad_id advertiser_id", ((ad, chance.randrange(ADS // 10)) for ad in range(ADS)))
write(
    "displays",
    "display_id timestamp platform place",
    ((each, chance.randrange(14 * 86400), chance.randint(1, 3), chance.choice(PLACES)) for each in range(DISPLAYS)),
)
write("clicks", "display_id ad_id clicked", (row for display in range(DISPLAYS) for row in clicks_on(display)))
