import struct

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from data_modules.errors import UnreadableError
from data_modules.faces import FaceCrops
from data_modules.media import images, videos
from data_modules.media.clips import open_clip
from data_modules.media.images import read_image
from data_modules.media.products import extract
from data_modules.segments import Segments
from data_modules.storage.files import find_media
from tests.data_modules.encoding import damage_packet, write_lossless

PICTURE = data.astronaut()[:96, 160:288].copy()
CODECS = {".avi": "MJPG", ".mov": "jpeg", ".mp4": "mp4v", ".mkv": "MJPG", ".wmv": "WMV2"}


def write_video(path, frames=12):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*CODECS[path.suffix]), 25, (128, 96))
    for shift in range(frames):
        writer.write(np.roll(PICTURE[..., ::-1], shift, axis=1))
    writer.release()
    return path


def write_h264(path, times):
    frames = [np.roll(PICTURE, shift, axis=1) for shift in range(-len(times), 0)]
    return write_lossless(path, frames, times)


def prepared(path):
    clip = open_clip([path], [(30, 10, 60, 60)])
    return [entry.items for entry in extract(clip, [FaceCrops(32), Segments(32, 8, "none")])]


def decode(path):
    return dict(open_clip([path]).frames(lambda _: True))


@pytest.mark.parametrize("suffix", CODECS)
def test_a_video_decodes_to_rgb_and_a_cut_one_is_reported(tmp_path, suffix):
    path = write_video(tmp_path / f"clip{suffix}")
    frames = decode(path)
    assert list(frames) == list(range(12))
    assert np.abs(frames[0].astype(int) - PICTURE).mean() < 5
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UnreadableError, match="truncated"):
        decode(path)


@pytest.mark.parametrize(
    ("name", "container"),
    [("a.mpg", "mpeg"), ("a.mpeg", "vob"), ("a.ts", "mpegts"), ("a.M2TS", "mpegts")],
)
def test_an_mpeg_stream_is_found_and_a_cut_one_is_reported(tmp_path, name, container):
    with av.open(path := tmp_path / name, "w", container) as file:
        stream = file.add_stream("mpeg2video", 25, width=128, height=96)
        for shift in range(12):
            frame = av.VideoFrame.from_ndarray(np.roll(PICTURE, shift, axis=1), "rgb24")
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    assert find_media([tmp_path]) == [path] and len(decode(path)) == 12
    path.write_bytes(path.read_bytes()[:5001])
    with pytest.raises(UnreadableError, match="truncated"):
        decode(path)


@pytest.mark.parametrize("declared", [0, 5, 500])
def test_the_declared_frame_count_is_ignored(tmp_path, declared):
    path = write_video(tmp_path / "clip.avi")
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"avih") + 24, declared)
    struct.pack_into("<I", content, content.index(b"strh") + 40, declared)
    path.write_bytes(content)
    assert open_clip([path]).length == len(decode(path)) == 12


def test_decoding_carries_on_past_a_damaged_frame(tmp_path):
    path = write_video(tmp_path / "clip.avi")
    clean, content = decode(path), bytearray(path.read_bytes())
    start = -1
    for _ in range(6):
        start = content.index(b"\xff\xd8\xff", start + 1)
    content[start : start + 700] = bytes(700)
    path.write_bytes(content)
    frames = decode(path)
    assert len(frames) == 11
    assert np.array_equal(frames[11], clean[11])


@pytest.mark.parametrize(
    "times", [[*range(10), *range(10, 80, 5)], range(-7, 24)], ids=["variable rate", "trimmed"]
)
def test_timing_changes_nothing(tmp_path, times):
    clean = prepared(write_h264(tmp_path / "clean.mp4", range(24)))
    assert list(map(len, clean)) == [8, 3]
    np.testing.assert_equal(prepared(write_h264(tmp_path / "other.mp4", times)), clean)
    clip = open_clip([tmp_path / "other.mp4"])
    assert len(list(clip.frames(lambda _: True))) == 24 and not clip.note


def test_a_damaged_h264_frame_does_not_end_the_video(tmp_path):
    path = write_h264(tmp_path / "clip.mp4", range(24))
    clean = decode(path)
    damage_packet(path, 12)
    frames = decode(path)
    assert open_clip([path]).length == 24 and 12 not in frames
    assert np.array_equal(frames[23], clean[23])


def test_an_unfinished_download_of_full_size_is_truncated(tmp_path):
    for path in (write_video(tmp_path / "clip.avi"), write_h264(tmp_path / "clip.mp4", range(24))):
        size = path.stat().st_size
        path.write_bytes(path.read_bytes()[: size // 2].ljust(size, b"\0"))
        with pytest.raises(UnreadableError, match="truncated"):
            decode(path)


@pytest.mark.parametrize(("cos", "sin", "turns"), [(0, 1, -1), (-1, 0, 2), (0, -1, 1)])
def test_rotation_metadata_is_applied_once(tmp_path, cos, sin, turns):
    path = write_video(tmp_path / "clip.mp4")
    stored, content = decode(path)[0], bytearray(path.read_bytes())
    matrix = (value << 16 for value in (cos, sin, 0, -sin, cos))
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, *matrix)
    path.write_bytes(content)
    assert np.array_equal(decode(path)[0], np.rot90(stored, turns))


def test_content_decides_and_not_the_extension(tmp_path):
    assert len(decode(write_video(tmp_path / "clip.avi").rename(tmp_path / "é 100%.JPG"))) == 12
    Image.fromarray(PICTURE).save(tmp_path / "still.mp4", "PNG")
    assert np.array_equal(decode(tmp_path / "still.mp4")[0], PICTURE)


def test_images_as_people_have_them(tmp_path):
    grey = np.repeat(PICTURE[..., :1], 3, axis=2)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(PICTURE).convert("RGBA").save(tmp_path / "alpha.png")
    Image.fromarray(PICTURE).convert("CMYK").save(tmp_path / "cmyk.tif")
    Image.fromarray(PICTURE).save(tmp_path / "lossless.webp", lossless=True)
    Image.fromarray(grey[..., 0]).save(tmp_path / "grey.png")
    Image.fromarray(grey[..., 0].astype(np.uint16) * 257).save(tmp_path / "grey16.png")
    for file in tmp_path.iterdir():
        assert np.array_equal(read_image(file), grey if "grey" in file.name else PICTURE), file


@pytest.mark.parametrize("name", ["phone.HEIC", "phone.jpg"])
def test_a_phones_picture_is_upright_and_a_cut_one_is_reported(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(
        path := tmp_path / name, quality=95, exif=exif.tobytes()
    )
    assert np.abs(decode(path)[0].astype(int) - PICTURE).mean() < 3
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(UnreadableError, match="truncated"):
        decode(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".heic"])
def test_an_unfinished_image_is_truncated_and_a_padded_one_is_not(tmp_path, suffix):
    Image.fromarray(data.astronaut()[:256, :256]).save(path := tmp_path / f"a{suffix}", quality=95)
    clean, content = read_image(path), path.read_bytes()
    half = content[: len(content) // 2]
    for unfinished in (half, half.ljust(len(content), b"\0")):
        path.write_bytes(unfinished)
        with pytest.raises(UnreadableError, match="truncated"):
            decode(path)
    if suffix in (".jpg", ".png"):
        path.write_bytes(content + bytes(5000))
        assert np.array_equal(read_image(path), clean)


@pytest.mark.filterwarnings("error")
def test_black_pixels_and_a_transparent_palette_are_no_fault(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "black.bmp")
    Image.new("RGB", (64, 64)).save(tmp_path / "black.tif")
    palette = Image.new("P", (64, 64))
    palette.putpalette([0, 0, 0, 9, 9, 9])
    palette.save(tmp_path / "palette.png", transparency=b"\x80\x40")
    for file in tmp_path.iterdir():
        assert np.array_equal(read_image(file), np.zeros((64, 64, 3)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9_000, 10_000, 30_000])
def test_a_huge_image_is_refused_by_its_header_in_our_words(tmp_path, side):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "huge.bmp")
    content = bytearray(path.read_bytes())
    struct.pack_into("<2I", content, 18, side, side)
    path.write_bytes(content)
    with pytest.raises(UnreadableError, match="over 80,000,000 pixels a frame; scale it down"):
        decode(path)


def test_broken_and_oversized_files_name_the_cause(tmp_path, monkeypatch):
    Image.fromarray(PICTURE).save(image := tmp_path / "cut.jpg")
    image.write_bytes(image.read_bytes()[:1500])
    (empty := tmp_path / "empty.avi").touch()
    video = write_video(tmp_path / "long.avi")
    monkeypatch.setattr(videos, "MAX_FRAMES", 11)
    causes = {image: "truncated", empty: "not an image", tmp_path / "x": "No such", video: "frames"}
    for path, cause in causes.items():
        with pytest.raises(UnreadableError, match=cause):
            decode(path)
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(UnreadableError, match="pixels"):
        decode(video)
