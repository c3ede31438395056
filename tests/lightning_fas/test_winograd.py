import pytest
import torch
from torch.nn.functional import conv2d

from lightning_fas.networks.winograd import Conv3x3


# One tile; several images to a band; several bands to an image.
@pytest.mark.parametrize("shape", [(1, 64, 4, 4), (5, 72, 32, 28), (2, 64, 68, 64)])
def test_results_and_gradients_are_those_of_a_plain_convolution(shape):
    torch.manual_seed(0)
    layer = Conv3x3(shape[1], 80).to(memory_format=torch.channels_last)
    maps = torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()
    fast, exact = layer(maps), conv2d(maps.double(), layer.weight.double(), padding=1).float()
    assert "Winograd" in fast.grad_fn.name()
    upstream = torch.randn(exact.shape)
    found, true = (
        (result, *torch.autograd.grad(result, (maps, layer.weight), upstream))
        for result in (fast, exact)
    )
    for ours, theirs in zip(found, true, strict=True):
        assert (ours - theirs).abs().max() < 1e-5 * theirs.abs().max()


def test_other_cases_are_left_to_pytorch():
    layer = Conv3x3(64, 64).to(memory_format=torch.channels_last)
    maps = torch.randn(1, 64, 8, 8).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu"):
        assert layer(maps).dtype == torch.bfloat16
    assert "Convolution" in layer(maps[..., :7]).grad_fn.name()
    exported = torch.export.export(layer, (maps,))
    assert "conv2d" in str(exported.graph)
