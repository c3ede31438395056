"""Manifests as people, spreadsheets and Windows save them."""

from dataclasses import asdict

import pytest

from data_modules.catalog import Catalog
from data_modules.errors import InputError

PLAIN = (
    "path,label,subject,split,x,y,width,height,Camera\n"
    "live/José.jpg,live,12,train,10.5,20,100,120,front\n"
    "attack/b.mp4,print,007,dev,,,,,back\n"
)
SAVED = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n").replace("/", "\\"),
    "semicolons": PLAIN.replace(",", ";").replace("10.5", "10,5"),
    "tabs": PLAIN.replace(",", "\t"),
    "title and empty rows": f"My study,,\n\n{PLAIN},,,,,,,,\n",
    "a title with a column's name": f"Video and path list\nFile,export.xlsx\n{PLAIN}",
    "typed by hand": PLAIN.replace(",live,", ", Real ,").replace("path,label", "Path, LABEL"),
    "pandas": PLAIN.replace(",12,", ",12.0,").replace("dev", "val").replace("live/", "./live/"),
}


@pytest.fixture
def read(tmp_path):
    def records(text, encoding="utf-8"):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return Catalog().open(str(tmp_path)).records

    return records


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_records(read, form):
    records = read(SAVED[form])
    assert [(r.path, r.label, r.subject, r.attack_type, r.split, r.boxes) for r in records] == [
        ("attack/b.mp4", "attack", "007", "print", "dev", (None,)),
        ("live/José.jpg", "live", "12", "", "train", ((10.5, 20, 100, 120),)),
    ]
    assert [record.extra for record in records] == [{"Camera": "back"}, {"Camera": "front"}]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excel_and_powershell_files_give_the_same_records(read, encoding):
    assert list(map(asdict, read(PLAIN, encoding))) == list(map(asdict, read(PLAIN)))


@pytest.mark.parametrize(
    "header",
    [
        "filename,label,subject_id,subset,spoof_type,video_id",
        "Image Path,Class,Person,Set,Attack Type,Clip",
        "file label client_id partition pai video",
    ],
)
def test_usual_column_names_are_understood(read, header):
    rows = "\n1.png,fake,Zoë,test_set,mask,v\n2.png,fake,Zoë,test_set,mask,v\n"
    (video,) = read(header + (rows if "," in header else rows.replace(",", " ")))
    assert (video.label, video.subject, video.split) == ("attack", "Zoë", "test")
    assert (video.attack_type, video.frames, video.extra) == ("mask", ("1.png", "2.png"), {})


def test_a_synonym_that_is_not_needed_or_holds_something_else_passes_through(read, caplog):
    extra = {"File": "x", "is_spoof": "0", "subset": "indoor", "video_id": "7", "fold": "2"}
    (record,) = read(f"path,label,{','.join(extra)}\na.mp4,live,{','.join(extra.values())}")
    assert (record.path, record.split, record.extra) == ("a.mp4", "", extra)
    assert "no label, subject or split comes from fold, is_spoof" in caplog.text


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("TRUE", "false")])
def test_flags_mean_what_their_column_says_and_are_never_guessed(read, yes, no):
    rows = f"\na.jpg,{yes}\nb.jpg,{no}\n"
    assert [record.label for record in read(f"path,is_live{rows}")] == ["live", "attack"]
    assert [record.label for record in read(f"path,Is Attack{rows}")] == ["attack", "live"]
    with pytest.raises(InputError, match=r"line 2: .* is ambiguous.*is_live.*is_attack"):
        read(f"path,label{rows}")


def test_frames_are_joined_in_natural_order(read):
    rows = "f10.png,live,v,,,,\nf9.png,live,v,1,2,30,40\n"
    (video,) = read(f"path,label,video,x,y,width,height\n{rows}")
    assert (video.path, video.frames) == ("v", ("f9.png", "f10.png"))
    assert video.boxes == ((1, 2, 30, 40), None)


def test_a_size_without_a_corner_is_no_face_box(read):
    assert read("path,label,width,height\na.jpg,live,640,480\n")[0].boxes == (None,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\na.jpg,live", "needs a header row with the columns path"),
        ("path,class\na.jpg,1", "line 2: there is no label. Add a column"),
        ("path,label", "lists no files"),
        ("path,label\n,live", "line 2: the path is empty"),
        ("path,label\na.jpg,lve", "line 2: label is 'lve'"),
        ("path,label,is_live\na.jpg,live,0", "line 2: one column says live and another"),
        ("path,is_live\na.jpg,", "line 2: is_live is ''"),
        ("path,label\na.jpg,live\n./a.jpg,attack", "line 3: a.jpg is on line 2 too"),
        ("path,label,split\na.jpg,live,spare", "line 2: split is 'spare'"),
        ("path,label,x,y,width,height\na.jpg,live,.1,.1,.5,.5", "line 2: the face box must be"),
        ("path,label,video\na.jpg,live,v\nb.jpg,attack,v", "line 3: video 'v' has another label"),
        ("path,label,video\na.mp4,live,v\nb.mp4,live,v", "only images can be joined"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
