import pytest
import torch

from data_modules.transforms.augmentation import Augmentation
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.building import build
from lightning_fas.modules.multi_branch.network import TwoStageFusion, learned_weights
from lightning_fas.protocols.grid import load_grid
from lightning_fas.training.config import load_config, parse_config

VIEWS = ["rgb", "low", "high", "depth"]
VARIANTS = [
    pytest.param(grid, name, id=f"{grid}-{name}")
    for grid in ("ablation_views", "ablation_fusion")
    for name in load_grid([grid]).variants
]


def make(config):
    torch.manual_seed(0)
    return build(AntiSpoofingModule, config.settings["model"])


def training_batch(model):
    depth = model.inputs.depth.size if model.inputs.depth else 8
    size = model.inputs.product.size
    batch = {
        "crop": torch.randint(256, (6, size, size, 3), dtype=torch.uint8),
        "depth": torch.rand(6, depth, depth),
        "has_depth": torch.tensor([True] * 5 + [False]),
        "label": torch.tensor([0.0, 1] * 3),
        "domain": torch.tensor([0, 0, 0, 0, 1, 1]),
    }
    return model.inputs.views(batch, Augmentation.standard(0.5, 10, 0.2))


def test_fusion_is_equations_4_and_5():
    fusion = TwoStageFusion(VIEWS, 6).eval()
    f = {view: torch.randn(3, 6) for view in VIEWS}
    frequency = 1.0 * f["high"] + 1.0 * f["low"] + 0.1 * f["rgb"]
    bilinear = 0
    for rank in range(2):
        u, v = fusion.bilinear.left[rank][1], fusion.bilinear.right[rank][1]
        bilinear += (frequency @ u.weight.T + u.bias).tanh() * (
            f["depth"] @ v.weight.T + v.bias
        ).tanh()
    torch.testing.assert_close(
        fusion(f), 0.5 * frequency + 1.0 * f["depth"] + 1.0 * bilinear.tanh()
    )
    assert list(learned_weights(fusion)) == ["high", "low", "rgb", "frequency", "depth", "bilinear"]


@pytest.mark.parametrize(("method", "weight"), [("sum", 1), ("fixed_sum", 0.5)])
def test_the_fixed_fusions_are_the_papers_sums(method, weight):
    fusion, f = TwoStageFusion(VIEWS, 6, method), {view: torch.randn(3, 6) for view in VIEWS}
    torch.testing.assert_close(fusion(f), weight * (f["rgb"] + f["low"] + f["high"]) + f["depth"])
    assert not learned_weights(fusion)


def test_the_papers_recipe_has_the_papers_sizes():
    network = make(load_config("multi_branch")).network.eval()
    with torch.no_grad():
        output = network(dict.fromkeys(["image", *VIEWS], torch.rand(1, 3, 256, 256)))
    assert output.depth.shape == (1, 1, 32, 32)
    assert [v.shape[1] for v in output.vectors.values()] == [512] * 4
    assert [float(v.norm()) for v in output.vectors.values()] == pytest.approx([1] * 4)
    assert [block[0].out_channels for block in network.generator.stages[0][:3]] == [128, 196, 128]
    assert len({id(network.branches[view].encoder) for view in VIEWS}) == 4


@pytest.mark.parametrize("view", ["rgb", "low", "high", "image"])
def test_every_branch_changes_the_output_and_learns_from_the_classification_loss(tiny, view):
    model = make(load_config(tiny["multi_branch"]))
    batch = training_batch(model)
    model.losses(model(batch), batch)["classification"].backward()
    network = model.network
    branch = network.generator if view == "image" else network.branches[view].encoder
    assert next(branch.parameters()).grad.abs().sum() > 0
    model.eval()
    assert (model.score(batch) != model.score(batch | {view: batch[view] + 1})).all()


def test_a_failed_mesh_masks_its_frames_depth_losses(tiny):
    model = make(load_config(tiny["multi_branch"])).eval()
    batch = training_batch(model)
    before = model.losses(model(batch), batch)
    batch["depth"][5] += 1
    assert model.losses(model(batch), batch) == before
    batch["depth"][4] += 1
    assert model.losses(model(batch), batch)["depth"] > before["depth"]


@pytest.mark.parametrize(("grid", "name"), VARIANTS)
def test_each_ablation_steps_with_every_weight_in_use(tiny, grid, name):
    arguments = load_grid([grid], {"recipes": [tiny["multi_branch"]]}).names
    model = make(parse_config(arguments[f"tiny_multi_branch/{name}"]))
    batch = training_batch(model)
    losses = model.losses(model(batch), batch)
    sum(losses.values()).backward()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in weights)
    before = model.eval().score(batch)
    torch.optim.Adam(weights).step()
    assert not torch.equal(model.score(batch), before)
    if grid == "ablation_views":
        assert ("smcl" in losses) == (name == "all+smcl")
        assert list(model.network.branches) == (VIEWS if "all" in name else name.split("+"))


def test_the_ablations_are_eleven_and_seven_different_models(tiny):
    assert len(load_grid(["ablation_views"]).variants) == 11
    names = load_grid(["ablation_fusion"], {"recipes": [tiny["multi_branch"]]}).names
    models = [make(parse_config(arguments)).eval() for arguments in names.values()]
    batch = training_batch(models[0])
    assert len({float(model(batch).embedding.detach().sum()) for model in models}) == 7
