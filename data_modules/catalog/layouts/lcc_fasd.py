"""LCC-FASD: stills that are already cropped."""

from data_modules.catalog.folders import LABEL_WORDS, SPLIT_WORDS
from data_modules.catalog.layouts.benchmark import Benchmark, Facts, read_each
from data_modules.catalog.records import WHOLE_FRAME


def _describe(field: dict[str, str]) -> Facts:
    return LABEL_WORDS[field["label"]], field["subject"], "", SPLIT_WORDS[field["split"]], {}


LAYOUT = Benchmark(
    name="lcc_fasd",
    title="LCC-FASD",
    pattern=(
        r"LCC_FASD_(?P<split>training|development|evaluation)/(?P<label>real|spoof)/"
        r"(?:[^/]*_id(?P<subject>\d+)_)?[^/]+\.(?:png|jpg)"
    ),
    read=read_each(_describe, boxes=(WHOLE_FRAME,)),
    tree="LCC_FASD_{training,development,evaluation}/{real,spoof}/*.png",
    source="https://csit.am/2019/proceedings/PRIP/PRIP3.pdf",
    published=18_827,
)
