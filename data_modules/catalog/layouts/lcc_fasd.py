"""LCC-FASD: stills that are already cropped."""

from collections.abc import Sequence
from pathlib import Path

from data_modules.catalog.folders import LABEL_WORDS
from data_modules.catalog.layouts.benchmark import Benchmark, Match, fields_of
from data_modules.catalog.records import DEV, TEST, TRAIN, WHOLE_FRAME, Record

SPLIT_FOLDERS = {"training": TRAIN, "development": DEV, "evaluation": TEST}


def read(name: str, root: Path, matches: Sequence[Match]) -> list[Record]:
    records = []
    for match in matches:
        field = fields_of(match)
        facts = LABEL_WORDS[field["label"]], field["subject"], "", SPLIT_FOLDERS[field["split"]]
        records.append(Record(name, root, match.string, *facts, boxes=(WHOLE_FRAME,)))
    return records


LAYOUT = Benchmark(
    name="lcc_fasd",
    title="LCC-FASD",
    pattern=(
        r"LCC_FASD_(?P<split>training|development|evaluation)/(?P<label>real|spoof)/"
        r"(?:[^/]*_id(?P<subject>\d+)_)?[^/]+\.(?:png|jpg)"
    ),
    read=read,
    tree="LCC_FASD_{training,development,evaluation}/{real,spoof}/*.png",
    source="https://csit.am/2019/proceedings/PRIP/PRIP3.pdf",
    published=18_827,
)
