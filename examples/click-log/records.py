"""The TFRecords that both engines write: one for each display, with a list for each feature of its ads."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

# Where PyTorch is installed, tfrecord imports it, and that would be most of the time and memory.
sys.modules.setdefault("torch", None)

import tfrecord  # noqa: E402

FILES = int(os.environ["FILES"])
FOLDER = Path(os.environ["JOB_DIR"], "tfrecords")
OF_DISPLAY = ["display_id", "day", "platform", "country_id"]
OF_AD = ["ad_id", "advertiser_id", "ad_views", "ad_click_rate", "clicked"]
KINDS = {name: "float" if name == "ad_click_rate" else "int" for name in OF_DISPLAY + OF_AD}
# An ad that was seldom shown gets a click rate near the prior's.
PRIOR_CLICKS, PRIOR_VIEWS = 2, 10


def write(number: int, displays: Iterable[Mapping[str, Any]]) -> None:
    writer = tfrecord.TFRecordWriter(str(FOLDER / f"part-{number:05}.tfrecord"))
    for display in displays:
        writer.write({name: (display[name], kind) for name, kind in KINDS.items()})
    writer.close()


def read(path: Path) -> Iterator[list[list[float]]]:
    for record in tfrecord.tfrecord_loader(str(path), None, KINDS):
        yield [record[name].tolist() for name in KINDS]
