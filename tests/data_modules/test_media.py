import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data
from torch.utils.data import DataLoader

from data_modules.errors import UnreadableError
from data_modules.faces import FaceCrops
from data_modules.media import images, videos
from data_modules.media.clips import open_clip
from data_modules.media.images import read_image, resize
from data_modules.media.products import extract
from data_modules.segments import Segments
from data_modules.storage.files import find_media
from tests.data_modules.encoding import (
    damage_packet,
    encode,
    set_display_matrix,
    wipe_packet,
    write_lossless,
)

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


def moving(count):
    return [np.roll(PICTURE, shift, axis=1) for shift in range(count)]


def error(frame, expected):
    return np.abs(frame.astype(int) - expected).mean()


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


def test_a_damaged_jpeg_is_counted_even_if_it_is_not_wanted(tmp_path):
    clean = decode(path := write_video(tmp_path / "clip.mov"))
    wipe_packet(path, 5)
    clip = open_clip([path])
    np.testing.assert_equal(dict(clip.frames({2, 9}.__contains__)), {2: clean[2], 9: clean[9]})
    assert (clip.length, clip.note) == (12, "damaged; 11 of 12 frames could be decoded")


@pytest.mark.parametrize(("name", "lost"), [("clip.mp4", 0), ("clip.mp4", 10), ("clip.avi", 10)])
def test_frames_keep_their_indices_after_a_lost_key_frame(tmp_path, name, lost):
    options = {"x264-params": "keyint=10:scenecut=0:bframes=2:b-adapt=0"}
    clean = decode(path := encode(tmp_path / name, moving(30), options=options))
    wipe_packet(path, lost)
    frames = decode(path)
    assert max(frames) == 29 and len(frames) < 30
    np.testing.assert_equal([frames[i] for i in range(20, 30)], [clean[i] for i in range(20, 30)])
    if name.endswith("mp4"):
        places = {frame.tobytes(): index for index, frame in clean.items()}
        assert all(places.get(frame.tobytes(), index) == index for index, frame in frames.items())


def test_hidden_damage_decodes_the_same_on_every_call(tmp_path):
    path = encode(tmp_path / "clip.mp4", moving(30), options={"slices": "4"})
    clean, content = decode(path), bytearray(path.read_bytes())
    with av.open(path) as file:
        for packet in list(file.demux())[:30:3]:
            content[packet.pos + packet.size - 9] ^= 0xFF
    path.write_bytes(content)
    first = decode(path)
    assert any(not np.array_equal(frame, clean[index]) for index, frame in first.items())
    for _ in range(5):
        np.testing.assert_equal(decode(path), first)


def test_zeros_after_a_whole_video_or_as_its_pixels_are_no_fault(tmp_path):
    for path in (write_video(tmp_path / "clip.avi"), write_video(tmp_path / "clip.mkv")):
        path.write_bytes(path.read_bytes() + bytes(5000))
        assert len(decode(path)) == 12
    black = encode(tmp_path / "black.nut", [PICTURE * 0] * 3, "rawvideo", pix_fmt="rgb24")
    content = black.read_bytes()
    black.write_bytes(content[: content.rindex(bytes(5000)) + 5000])  # Without its index.
    assert len(decode(black)) == 3


MATRICES = {
    (1, 0, 0, 1): lambda stored: stored,
    (0, 1, -1, 0): lambda stored: np.rot90(stored, -1),
    (-1, 0, 0, -1): lambda stored: np.rot90(stored, 2),
    (0, -1, 1, 0): np.rot90,
    (-1, 0, 0, 1): np.fliplr,
    (1, 0, 0, -1): np.flipud,
    (0, 1, 1, 0): lambda stored: stored.swapaxes(0, 1),
    (0, -1, -1, 0): lambda stored: np.rot90(stored, 2).swapaxes(0, 1),
}


@pytest.mark.parametrize("matrix", MATRICES, ids=str)
@pytest.mark.parametrize("name", ["clip.mp4", "clip.mov"])
def test_every_display_matrix_is_applied_once(tmp_path, name, matrix):
    stored = decode(path := write_video(tmp_path / name, 3))
    set_display_matrix(path, *matrix)
    np.testing.assert_equal(decode(path), {i: MATRICES[matrix](f) for i, f in stored.items()})


@pytest.mark.parametrize("width", [96, 192])
@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts"])
def test_pixels_are_made_square_before_the_picture_is_turned(tmp_path, name, width):
    frames, aspect = [resize(PICTURE, width, 96)] * 3, Fraction(128, width)
    path = encode(tmp_path / name, frames, options={"qp": "0"}, sample_aspect_ratio=aspect)
    assert error(decode(path)[0], PICTURE) < 4
    if name.endswith("mp4"):
        set_display_matrix(path, 0, -1, 1, 0)
        assert error(decode(path)[0], np.rot90(PICTURE)) < 4


@pytest.mark.parametrize("full", [False, True], ids=["limited", "full"])
@pytest.mark.parametrize(
    ("tag", "red", "blue"),
    [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593), (2, 0.299, 0.114)],
    ids=["BT.709", "BT.601", "BT.2020", "untagged"],
)
def test_the_colour_range_and_matrix_are_applied(tmp_path, tag, red, blue, full):
    colour = np.array([220, 60, 30])
    luma = colour @ [red, 1 - red - blue, blue]
    chroma = np.array([(colour[2] - luma) / (2 - 2 * blue), (colour[0] - luma) / (2 - 2 * red)])
    yuv = [luma, *(128 + chroma)] if full else [16 + luma * 219 / 255, *(128 + chroma * 224 / 255)]
    planes = np.repeat(np.round(yuv), [4096, 1024, 1024]).astype(np.uint8).reshape(96, 64)
    frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
    frame.colorspace, frame.color_range = tag, 1 + full
    tags = {"colorspace": tag, "color_range": 1 + full}
    path = encode(tmp_path / "clip.mp4", [frame], options={"qp": "0"}, **tags)
    assert np.abs(decode(path)[0] - colour).max() <= 3


KINDS = {
    "interlaced.mts": ("libx264", {"options": {"flags": "+ildct+ilme"}, "container": "mpegts"}),
    "interlaced.mpg": ("mpeg2video", {"options": {"flags": "+ildct+ilme"}}),
    "av1.mp4": ("libsvtav1", {}),
    "ten bits.mp4": ("libx264", {"pix_fmt": "yuv420p10le"}),
    "a.flv": ("flv", {}),
    "a.mxf": ("mpeg2video", {}),
    "a.ogv": ("libvpx", {}),
    "a.asf": ("wmv2", {}),
    "a.3g2": ("mpeg4", {}),
    "a.f4v": ("libx264", {}),
    "a.y4m": ("rawvideo", {}),
    "a.m2v": ("mpeg2video", {}),
    "a.mjpeg": ("mjpeg", {"pix_fmt": "yuvj420p"}),
}


@pytest.mark.parametrize("name", KINDS)
def test_videos_as_people_have_them(tmp_path, name):
    codec, settings = KINDS[name]
    path = encode(tmp_path / name, moving(5), codec, **settings)
    clip = open_clip([path.rename(tmp_path / "no suffix")])
    frames = dict(clip.frames(lambda _: True))
    assert list(frames) == list(range(5)) and (clip.length, clip.note) == (5, "")
    assert max(map(error, frames.values(), moving(5))) < 7


@pytest.mark.parametrize("name", ["a.flv", "a.mxf"])
def test_a_file_that_ends_inside_a_frame_is_truncated(tmp_path, name):
    path = encode(tmp_path / name, moving(12), KINDS[name][0])
    with av.open(path) as file:
        packet = list(file.demux())[8]
    path.write_bytes(path.read_bytes()[: packet.pos + packet.size // 2 + 20])
    with pytest.raises(UnreadableError, match="truncated"):
        decode(path)


def test_an_animated_gif_is_a_video_and_a_cut_one_is_reported(tmp_path):
    first, *rest = frames = [Image.fromarray(frame).quantize() for frame in moving(4)]
    first.save(path := tmp_path / "a.png", "GIF", save_all=True, append_images=rest, duration=40)
    np.testing.assert_equal(
        decode(path), dict(enumerate(np.array(f.convert("RGB")) for f in frames))
    )
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(UnreadableError, match="truncated"):
        decode(path)


def test_a_photo_with_a_second_picture_behind_it_is_an_image(tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "Phone"
    Image.fromarray(PICTURE).save(path := tmp_path / "portrait.jpg", exif=exif)
    Image.new("L", (64, 48)).save(depth := tmp_path / "depth.jpg")
    photo = decode(path)
    path.write_bytes(path.read_bytes() + depth.read_bytes())
    np.testing.assert_equal(decode(path), photo)


PLAYLISTS = {
    "list.ffconcat": "ffconcat version 1.0\nfile other.ts\n",
    "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{other}\n#EXT-X-ENDLIST\n",
}


@pytest.mark.parametrize("name", PLAYLISTS)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    other = encode(tmp_path / "other.ts", moving(5))
    (path := tmp_path / name).write_text(PLAYLISTS[name].format(other=other))
    with av.open(path) as followed:
        assert len(list(followed.decode())) == 5
    for suffix in (path.suffix, ".mp4"):
        with pytest.raises(UnreadableError, match="not an image or video"):
            decode(path := path.rename(path.with_suffix(suffix)))


def test_a_video_that_changes_size_keeps_its_first(tmp_path):
    small = encode(tmp_path / "small.h264", moving(3), options={"qp": "0"})
    large = encode(tmp_path / "large.h264", [resize(PICTURE, 256, 192)] * 3, options={"qp": "0"})
    (path := tmp_path / "call.h264").write_bytes(small.read_bytes() + large.read_bytes())
    assert error(dict(open_clip([path]).frames({5}.__contains__))[5], PICTURE) < 5


def test_a_title_that_is_not_utf8_is_no_fault(tmp_path):
    path = encode(tmp_path / "clip.avi", moving(3), "mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Jos\xe9"))
    assert len(decode(path)) == 3


def test_forked_workers_decode_while_the_parent_is_decoding(tmp_path):
    clean = decode(path := write_h264(tmp_path / "clip.mp4", range(24)))
    next(unfinished := open_clip([path]).frames(lambda _: True))
    loader = DataLoader(
        [path] * 2,
        None,
        num_workers=2,
        collate_fn=decode,
        timeout=60,
        multiprocessing_context="fork",
    )
    np.testing.assert_equal(list(loader), [clean] * 2)
    np.testing.assert_equal(dict(unfinished), {index: clean[index] for index in range(1, 24)})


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
    Image.fromarray(grey[..., 0].astype(np.uint16) * 257).save(tmp_path / "grey16.pgm")
    for name in ("grey.pgm", "grey.gif"):
        Image.fromarray(grey[..., 0]).save(tmp_path / name)
    for name in ("a.ppm", "a.pnm", "a.jp2"):
        Image.fromarray(PICTURE).save(tmp_path / name)
    for file in tmp_path.iterdir():
        assert np.array_equal(read_image(file), grey if "grey" in file.name else PICTURE), file


@pytest.mark.parametrize("name", ["phone.HEIC", "phone.jpg", "phone.avif"])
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


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".heic", ".avif", ".gif", ".jp2"])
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
    Image.new("RGB", (64, 64)).save(tmp_path / "black.ppm")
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


def test_metadata_that_is_not_utf8_is_no_obstacle(tmp_path):
    path = encode(tmp_path / "a.mkv", [PICTURE] * 3)
    content = path.read_bytes()
    assert b"Lavf" in content
    path.write_bytes(content.replace(b"Lavf", b"L\xe4\xff\xfe"))
    assert len(list(open_clip([path]).frames(lambda _: True))) == 3
