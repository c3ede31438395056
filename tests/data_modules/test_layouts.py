"""Each reader, on trees of empty files."""

import csv
import json
import re

import pytest

from data_modules.catalog import Catalog
from data_modules.catalog.layouts import BENCHMARKS
from data_modules.catalog.lookup import NAMES
from data_modules.catalog.records import WHOLE_FRAME
from data_modules.catalog.splits import make_splits

MOBILE_ATTACK = "attack/attack_client005_session01"
# path: label, subject, attack type, split
SAMPLES = {
    "oulu_npu": {
        "Train_files/1_1_20_1.avi": "live,20,,train",
        "Dev_files/6_3_21_3.avi": "attack,21,print,dev",
        "Test_files/2_2_36_4.AVI": "attack,36,replay,test",
    },
    "casia_fasd": {
        "train_release/1/HR_1.avi": "live,1,,train",
        "train_release/20/HR_2.avi": "attack,20,print,train",
        "test_release/1/7.avi": "attack,21,replay,test",
    },
    "replay_attack": {
        "train/real/client001_session01_webcam_authenticate_adverse_1.mov": "live,1,,train",
        "devel/attack/hand/attack_print_client003_session01_highdef_photo_adverse.mov": (
            "attack,3,print,dev"
        ),
        "test/attack/fixed/attack_mobile_client009_session01_mobile_photo_adverse.mov": (
            "attack,9,replay,test"
        ),
    },
    "msu_mfsd": {
        "scene01/real/real_client002_android_SD_scene01.mp4": "live,2,,train",
        "scene01/attack/attack_client001_laptop_SD_ipad_video_scene01.mov": "attack,1,replay,test",
    },
    "celeba_spoof": {
        "Data/train/4980/live/000001.jpg": "live,4980,,train",
        "Data/test/12/spoof/494405.png": "attack,12,,test",
    },
    "siw": {
        "Train/live/003/003-1-1-1-1.mov": "live,3,,train",
        "Train/spoof/003/003-1-2-1-1.mov": "attack,3,print,train",
        "Test/spoof/165/165-2-3-4-2.mov": "attack,165,replay,test",
        "Test/live/153/153-2-1-1-1.m.mov": "live,153,,test",
    },
    "siw_mv2": {
        "Live/Live_10.mov": "live,,,",
        "Spoof/Makeup_Cosmetic/Makeup_Co_9.mov": "attack,,cosmetic,",
        "Spoof/Print/Paper_1.mp4": "attack,,print,",
        "Spoof/Paper/Paper_2.mov": "attack,,print,",
        "Spoof/Mask_PaperMask/Mask_Paper_1.avi": "attack,,paper_mask,",
        "Spoof/Partial_PaperGlasses/Partial_Paperglass_1.mov": "attack,,paper_glasses,",
    },
    "replay_mobile": {
        "train/real/client001_session02_authenticate_tablet_adverse.mov": "live,1,,train",
        f"devel/{MOBILE_ATTACK}_mattescreen_fixed_mobile_photo_lightoff.mov": "attack,5,replay,dev",
        f"test/{MOBILE_ATTACK}_print_hand_tablet_photo_lighton.mov": "attack,5,print,test",
    },
    "rose_youtu": {
        "2/G_NT_5s_g_E_2_1.mp4": "live,2,,train",
        "12/Pq_NT_HW_wg_E_12_90.mp4": "attack,12,print,train",
        "13/Vl_T_HS_wg_E_13_120.mp4": "attack,13,replay,test",
        "20/Mc_NT_5s_g_E_20_51.mp4": "attack,20,mask,test",
    },
    "lcc_fasd": {
        "LCC_FASD_training/real/real_1.png": "live,,,train",
        "LCC_FASD_development/spoof/FT720P_G780_REDMI4X_id0_s0_15.png": "attack,0,,dev",
        "LCC_FASD_evaluation/real/AGL752VM_id147_s0_120.png": "live,147,,test",
    },
    "flip_oulu": {"test/fake/3_2_55_3_frame0.png": "attack,55,print,test"},
    "flip_casia": {
        "train/real/17_2_frame0.png": "live,17,,train",
        "test/fake/9_HR_4_frame0.png": "attack,29,replay,test",
    },
    "flip_replay": {
        "test/real/real_client023_session01_webcam_authenticate_adverse_2_frame0.png": (
            "live,23,,test"
        ),
        "train/fake/hand_attack_print_client016_session01_highdef_photo_adverse_frame0.png": (
            "attack,16,print,train"
        ),
    },
    "flip_msu": {"test/real/real_client026_laptop_SD_scene01_frame0.png": "live,26,,test"},
    "flip_celeb": {"fake/563_spoof_348234.jpg": "attack,563,,train"},
    "flip_wmca": {
        "test/real/31.01.18_036_01_000_0_00_00.jpg": "live,36,,test",
        "train/fake/31.01.18_514_01_035_1_05_00.jpg": "attack,514,glasses,train",
    },
    "flip_cefa": {
        "train/real/3_499_1_1_1_00.jpg": "live,3_499,,train",
        "test/fake/1_299_3_1_4_00.jpg": "attack,1_299,replay,test",
    },
    "flip_surf": {
        "train/real/Training_real_part_CLKJ_CS0110_real.rssdk_color_91.jpg": "live,cs110,,train",
        "train/fake/Testing_0028_028408-color.jpg": "attack,,print,train",
        "test/real/Val_0007_007243-color.jpg": "live,,,test",
    },
}
ENROLMENT = (
    "enroll/train/client001_session01_webcam_enroll_adverse.mov",
    "enroll/train/client001_session01_enroll_mobile_lighton.mov",
)
COLUMNS = ("label", "subject", "attack_type", "split")


def touch(folder, paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    return folder


def described(rows):
    return {row["path"]: ",".join(row[column] for column in COLUMNS) for row in rows}


def expected(name, wrapper=""):
    frame = re.compile(r"_frame0\.png|_00\.jpg")
    return {wrapper + frame.sub("", path): facts for path, facts in SAMPLES[name].items()}


def listing(shared, name):
    with (shared / "listings" / f"{name}.csv").open() as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize("name", [layout.name for layout in BENCHMARKS])
class TestEveryReader:
    def test_reads_its_own_files(self, cli, tmp_path, name):
        done = cli("index", touch(tmp_path, [*SAMPLES[name], *ENROLMENT, "README.txt"]))
        assert described(done.rows) == expected(name)
        assert f"{name}: " in done.err

    def test_finds_them_among_all_the_others(self, cli, tmp_path, name):
        for number, paths in enumerate(SAMPLES.values()):
            touch(tmp_path / "downloads" / str(number) / "attack_test.zip", paths)
        rows = cli("index", name, "--data.root", tmp_path).rows
        assert described(rows) == expected(name, "attack_test.zip/")


@pytest.mark.parametrize("wrapper", ["", "real/attack_test.zip/"])
@pytest.mark.parametrize("name", ["oulu_npu", "casia_fasd", "replay_attack", "msu_mfsd"])
def test_index_reproduces_the_real_listing(cli, shared, tmp_path, name, wrapper):
    rows = [row | {"path": wrapper + row["path"]} for row in listing(shared, name)]
    done = cli("index", touch(tmp_path, [row["path"] for row in rows]))
    assert described(done.rows) == described(row for row in rows if row["split"] != "enroll")
    assert "warning" not in done.err


def test_oulu_protocols_match_the_real_listing(shared, tmp_path):
    rows = listing(shared, "oulu_npu")
    catalog = Catalog(touch(tmp_path, [row["path"] for row in rows]))
    protocols = {protocol for row in rows for protocol in row["protocols"].split()}
    assert len(protocols) == 14
    for protocol in protocols:
        paths = {row["path"] for row in rows if protocol in row["protocols"].split()}
        assert {record.path for record in catalog.open(f"O@{protocol}").records} == paths


@pytest.mark.parametrize(
    ("protocol", "counts"),
    [("1", (60, 60, 30)), ("2", (54, 54, 54)), ("3_2", (75, 75, 15)), ("4_6", (30, 30, 3))],
)
def test_oulu_protocols_have_the_published_videos_a_subject(tmp_path, protocol, counts):
    names = (f"{p}_{s}_{{}}_{a}.avi" for p in "123456" for s in "123" for a in "12345")
    touch(tmp_path, [name.format(subject) for name in names for subject in ("01", "21", "36")])
    splits = [record.split for record in Catalog(tmp_path).open(f"O@{protocol}").records]
    assert tuple(map(splits.count, ("train", "dev", "test"))) == counts


def test_a_dump_joins_the_frames_of_a_video_and_is_no_benchmark(cli, tmp_path):
    frames = ("train/real/3_1_frame0.png", "train/real/3_1_frame1.png")
    touch(tmp_path / "MCIO/frame/casia", frames)
    touch(tmp_path / "MCIO/frame/oulu", SAMPLES["flip_oulu"])
    (record,) = Catalog(tmp_path).open("flip_casia").records
    assert (record.path, record.frames, record.boxes) == ("train/real/3_1", frames, (WHOLE_FRAME,))
    assert "was not found" in cli("index", "C", "--data.root", tmp_path, fails=True).err
    assert "and other datasets" in cli("index", tmp_path / "MCIO", fails=True).err


def test_wmca_has_each_video_once_and_live_people_for_dev(tmp_path):
    live = [f"real/31.01.18_{subject:03d}_01_000_0_00" for subject in range(10)]
    masks = [f"fake/31.01.18_{subject}_01_000_2_01" for subject in range(100, 110)]
    touch(tmp_path, [f"train/{video}_{frame}.jpg" for video in live + masks for frame in (10, 15)])
    touch(tmp_path, [f"test/{video}_{frame}.jpg" for video in live for frame in ("00", "01")])
    dataset = Catalog(tmp_path).open("flip_wmca")
    paths = [*(f"test/{video}" for video in live), *(f"train/{video}" for video in masks)]
    assert [(r.path, len(r.frames)) for r in dataset.records] == [(path, 2) for path in paths]
    dev = make_splits([dataset], None).dev
    assert [record.label for record in dev] == ["live", "live", "attack", "attack"]


def test_surfs_dev_set_is_whole_people(tmp_path):
    name = "train/{0}/Training_{0}_part_CLKJ_BS{1:04d}_x.rssdk_color_1.jpg"
    touch(tmp_path, [name.format(label, n) for label in ("real", "fake") for n in range(60)])
    splits = make_splits([Catalog(touch(tmp_path, SAMPLES["flip_surf"])).open("flip_surf")], None)
    dev, train = ({record.subject for record in side} for side in (splits.dev, splits.train))
    assert len(splits.dev) == 2 * len(dev) > 0 and dev.isdisjoint(train)


@pytest.mark.parametrize("name", ["lcc_fasd", "flip_celeb", "flip_wmca", "flip_cefa", "flip_surf"])
def test_ready_crops_keep_the_whole_picture(tmp_path, name):
    records = Catalog(touch(tmp_path, SAMPLES[name]), annotations=True).open(name).records
    assert {record.boxes for record in records} == {(WHOLE_FRAME,)}


@pytest.mark.parametrize(("name", "count"), [("siw", 4469), ("celeba_spoof", 561_575)])
def test_a_copy_is_complete_with_the_files_that_were_released(name, count):
    assert NAMES[name].published == count


def test_a_label_table_in_a_benchmark_is_named(cli, tmp_path):
    touch(tmp_path, [*SAMPLES["oulu_npu"], "Protocols/Test.txt", "my splits.csv"])
    assert "oulu_npu: my splits.csv is not read" in cli("index", tmp_path).err


def test_celeba_types_come_from_the_label_file(cli, tmp_path):
    types = {
        "live/1.jpg": 0,
        "spoof/2.jpg": 3,
        "spoof/3.jpg": 9,
        "spoof/4.jpg": 10,
        "live/5.jpg": 1,
    }
    entries = {f"Data/train/7/{p}": [0] * 40 + [t, 0, 0, int(t > 0)] for p, t in types.items()}
    labels = "metas/intra_test/train_label.json"
    touch(tmp_path, [*entries, "Data/train/7/spoof/6.jpg", labels])
    (tmp_path / labels).write_text(json.dumps(entries))
    done = cli("index", tmp_path / "Data")
    assert [(row["label"], row["attack_type"]) for row in done.rows] == [
        ("live", ""),
        *(("attack", kind) for kind in ("print", "print", "replay", "mask", "")),
    ]
    assert "1 attacks have no type" in done.err
    (tmp_path / labels).write_text(json.dumps(entries)[:-9])
    assert "train_label.json is not" in cli("index", tmp_path, fails=True).err


@pytest.mark.parametrize(
    "paths",
    [
        ["train/7/live/1.jpg", "train/7/spoof/2.jpg"],
        ["data/train/7/live/000001.jpg", "Data/test/7/spoof/2.jpg"],
        ["train/real/3_4_frame0.png", "train/fake/3_1_frame0.png"],
        ["live/1_1_01_2.avi", "live/anna.avi", "attack/anna.avi"],
        ["live/live_1.mp4", "spoof/replay/replay_1.mp4", "spoof/print/paper_1.mp4"],
    ],
)
def test_no_reader_claims_a_tree_that_only_resembles_it(tmp_path, paths):
    dataset = Catalog().open(str(touch(tmp_path, paths)))
    assert not dataset.benchmark
    live = {record.path for record in dataset.records if record.is_live}
    assert live == {path for path in paths if "live" in path or "real" in path}


def test_a_tree_is_labelled_by_its_nearest_folders(cli, tmp_path):
    tree = {
        "Données été/Train/Bona Fide/José 1.JPG": "live,,,train",
        "Données été/Train/spoof/print/a, b.mp4": "attack,,print,train",
        "office/val/real/x.png": "live,,,dev",
    }
    litter = ["real/._x.png", "real/Thumbs.db", "real/.DS_Store", "__MACOSX/real/x.png", "logo.png"]
    folder = touch(tmp_path / "my data", [*tree, *litter])
    (folder / "fake").symlink_to(touch(tmp_path / "elsewhere", ["y.mov"]))
    (folder / "real/loop").symlink_to(folder)
    done = cli("index", folder)
    assert described(done.rows) == tree | {"fake/y.mov": "attack,,,"}
    assert "left out 1 files that are in no live or attack folder, such as logo.png" in done.err
