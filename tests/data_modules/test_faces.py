import numpy as np
import pytest
import torch
from facenet_pytorch.models.utils.detect_face import detect_face
from skimage import data

from data_modules.depth import DepthMaps
from data_modules.errors import UnreadableError
from data_modules.faces import MTCNN, FaceCrops, cascade, cutting
from data_modules.faces.tracking import Tracker
from data_modules.media.clips import clip_of, open_clip
from data_modules.media.images import resize
from data_modules.media.products import Entry, extract

HEAD = data.astronaut()[20:220, 125:325]


def scene(*heads, shape=(120, 240)):
    """Heads of the given (side, left) on grey."""
    frame = np.full((*shape, 3), 128, np.uint8)
    for side, left in heads:
        frame[:side, left : left + side] = resize(HEAD, side, side)
    return frame


def crops(frames, count=8):
    return extract(clip_of(frames), [FaceCrops(64, frames=count)])[0]


def crop_window(frame, box, margin, exact):
    box = torch.tensor(box, dtype=torch.float64)
    return tuple(cutting.crop_window(torch.from_numpy(frame), box, margin, exact).tolist())


def indices(entry):
    return [int(item["frame"]) for item in entry.items]


def test_crops_spread_evenly_over_the_frames_with_a_face():
    face, blank = scene((100, 20)), scene()
    assert indices(crops([face] * 71)) == [0, 10, 20, 30, 40, 50, 60, 70]
    assert indices(crops([blank] * 40 + [face] * 31, count=4)) == [40, 50, 60, 70]
    assert indices(crops([face] * 3)) == [0, 1, 2]
    assert indices(crops([blank] * 90 + [face] * 2 + [blank] * 59))[0] == 90
    assert crops([blank] * 5).items == []


def test_the_largest_person_is_followed_throughout():
    both, bystander = scene((115, 0), (70, 160)), scene((70, 160))
    entry = crops([bystander, both, both, bystander, both])
    assert indices(entry) == [1, 2, 4]
    assert all(item["box"][0] < 100 for item in entry.items)
    assert entry.note == "2 faces; scored the largest"


def test_small_faces_and_tight_crops_are_found():
    (small,) = MTCNN()(scene((70, 300), shape=(480, 640)))
    assert 310 < small[0] < 330 and 25 < small[2] < 40
    assert len(MTCNN()(data.astronaut()[70:170, 180:270])) == 1
    assert MTCNN()(np.zeros((8, 8, 3), np.uint8)) == []


@pytest.mark.parametrize(
    "heads", [[(100, 20)], [(115, 0), (70, 160)], [(120, 120), (80, 0)]], ids=str
)
def test_the_cascade_finds_the_boxes_of_the_published_code(heads):
    frame = scene(*heads)
    networks = cascade.load_networks()
    with torch.no_grad():  # The quick pass doubles this frame.
        rows = detect_face(resize(frame, 480, 240), 30, *networks, cascade.THRESHOLDS, 0.709, "cpu")
    corners = rows[0][0][:, :4].astype(float) / 2
    expected = sorted(np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).tolist())
    assert len(expected) == len(heads)
    np.testing.assert_allclose(sorted(MTCNN()(frame)), expected, atol=0.01)


def test_a_read_only_or_reversed_frame_is_taken_as_it_is(recwarn):
    frame = scene((100, 20))
    frozen = np.frombuffer(frame.tobytes(), np.uint8).reshape(frame.shape)
    assert MTCNN()(frozen) == MTCNN()(frame[..., ::-1].copy()[..., ::-1]) == MTCNN()(frame)
    assert not recwarn


def test_a_face_is_tracked_while_it_moves_and_not_once_it_changes():
    frame = scene((100, 20))
    (box,) = MTCNN()(frame)
    tracker = Tracker(frame, box)
    for shift in range(5, 100, 5):
        assert tracker.follow(np.roll(frame, shift, 1)) == pytest.approx(
            (box[0] + shift, *box[1:]), abs=2
        )
    for other in (scene(), scene((120, 10)), frame // 2, frame[..., ::-1].copy(), frame[:100]):
        assert Tracker(frame, box).follow(other) is None


def test_the_crop_is_the_square_around_the_box_kept_inside_the_frame():
    frame = np.random.default_rng(0).integers(256, size=(100, 120, 3), dtype=np.uint8)

    def crop(box, size):
        return FaceCrops(size).item(0, frame, box)["crop"]

    assert np.array_equal(crop((40, 30, 20, 40), 44), frame[28:72, 28:72])
    assert np.array_equal(crop((-5, 80, 40, 40), 44), frame[56:, :44])
    assert np.array_equal(crop((0, 0, 120, 100), 50), resize(frame, 50, 50))
    with pytest.raises(UnreadableError, match="outside"):
        crop((500, 0, 10, 10), 44)


def test_exact_crops_are_the_box_itself_and_a_square_that_fits():
    frame = np.zeros((100, 120, 3), np.uint8)
    assert crop_window(frame, (40, 30, 20, 40), 0, exact=True) == (40, 30, 20, 40)
    assert crop_window(frame, (-5, 80, 40, 40), 0, exact=True) == (0, 80, 35, 20)
    assert crop_window(frame, (40, 20, 40, 60), 1.5, exact=True) == (10, 0, 100, 100)
    item = FaceCrops(50, 0, context=(1.5,), exact=True).item(0, frame, (40, 20, 40, 60))
    assert item["crop_boxes"].tolist() == [[0, 0, 50, 50], [15, 10, 20, 30]]


def test_depth_peaks_at_the_nose_and_a_failed_mesh_says_so():
    settings = FaceCrops(128)
    (face,) = extract(clip_of([data.astronaut()]), [settings])[0].items
    blank = {"crop": np.full_like(face["crop"], 128)}
    fitted, failed = DepthMaps(settings).derive(Entry([face, blank])).items
    depth = fitted["depth"]
    assert fitted["has_depth"] and depth.shape == (32, 32)
    assert np.unravel_index(depth.argmax(), depth.shape) == pytest.approx((18, 16), abs=3)
    assert 0.9 < depth.max() <= 1 and depth[0, 0] == depth[-1, -1] == 0
    assert not failed["has_depth"] and not failed["depth"].any()


def test_the_small_faces_of_real_clips_are_found(shared):
    for file in (shared / "clips").glob("*.mkv"):
        (entry,) = extract(open_clip([file]), [FaceCrops(64, frames=3)])
        assert len(entry.items) == 3
