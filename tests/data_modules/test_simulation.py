import numpy as np
import pytest
from skimage import data

from data_modules.faces import FaceCrops
from data_modules.transforms import simulation
from data_modules.transforms.augmentation import reseeded
from data_modules.transforms.simulation import Simulation

ITEM = FaceCrops(96, 0, context=(1.5,), exact=True).item(0, data.astronaut(), (178, 66, 92, 112))


@pytest.mark.parametrize("kind", ["camera", "attack"])
def test_a_copy_depends_on_its_seed_alone(kind):
    before = ITEM["crop"].copy()
    copies = [Simulation(kind, 0)(ITEM, seed) for seed in (*range(20), 0)]
    for name in ("crop", "context"):
        assert {(c[name].shape, c[name].dtype) for c in copies} == {
            (ITEM[name].shape, before.dtype)
        }
        assert np.array_equal(copies[0][name], copies[-1][name])
        assert len({copy[name].tobytes() for copy in copies}) == 20
    assert np.array_equal(ITEM["crop"], before)


def test_all_crops_of_a_face_pass_through_one_camera():
    twins, faces = np.stack([ITEM["crop"]] * 2), ITEM["crop_boxes"][[0, 0]]
    filmed = [simulation.through_camera(twins, faces, seed) for seed in range(40)]
    assert all(abs(a.mean() - b.mean()) < 1 for a, b in filmed)
    gains = [pair.mean() / twins.mean() for pair in filmed]
    assert min(gains) < 0.3 and max(gains) > 1


def test_a_cut_out_changes_the_face_and_leaves_the_room(monkeypatch):
    monkeypatch.setattr(simulation, "ATTACKS", {simulation._cut_out: 1})
    (wide,) = simulation.as_attack(ITEM["context"], ITEM["crop_boxes"][1:], seed=0)
    change = np.abs(wide.astype(int) - ITEM["context"][0]).mean(axis=2)
    x, y, width, height = ITEM["crop_boxes"][1].astype(int)
    assert change[y : y + height, x : x + width].mean() > 10
    assert not change[-15:].any()


def test_the_steps_of_a_pipeline_are_drawn_independently():
    import albumentations

    flips = albumentations.Compose([albumentations.HorizontalFlip(), albumentations.VerticalFlip()])
    outcomes = {reseeded(flips, seed)(image=ITEM["crop"])["image"].tobytes() for seed in range(30)}
    assert len(outcomes) == 4
