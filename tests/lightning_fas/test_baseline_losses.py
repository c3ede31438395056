"""The baselines' losses, layers and update rules, each against a slow and literal version."""

import math
from statistics import fmean, stdev

import pytest
import torch
from torch.nn.functional import conv2d, cosine_similarity, normalize

from lightning_fas.losses.groups import source_risks
from lightning_fas.losses.metric import info_nce, separability
from lightning_fas.modules.cdcn.module import depth_errors
from lightning_fas.modules.cdcn.network import CentralDifference
from lightning_fas.modules.flip.views import prompt_consistency
from lightning_fas.modules.gd_fas.losses import decomposed_contrast, group_scaled_risk
from lightning_fas.modules.sa_fas.module import aligned
from lightning_fas.modules.ssan.module import style_contrast
from lightning_fas.modules.ssan.network import AdainBlock
from lightning_fas.networks.heads import NormalisedHead, SourceDiscriminator
from tests.lightning_fas.test_losses import literal_equation_2 as literal_supcon

LABELS = torch.tensor([1.0, 1, 1, 0, 0, 0]).repeat(2)
DOMAINS = torch.tensor([0, 1, 2, 0, 0, 1]).repeat(2)  # The third source has no attack.


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def cosine(a, b):
    return float(a @ b / (a.norm() * b.norm()))


def cross_entropy(logit, label):
    live = 1 / (1 + math.exp(-logit))
    return -math.log(live if label else 1 - live)


def test_separability_is_supcon_within_each_source_and_class():
    vectors = 3 * torch.randn(12, 5)
    groups = list(zip(DOMAINS.tolist(), LABELS.tolist(), strict=True))
    expected = 0.1 / 0.07 * literal_supcon(normalize(vectors), groups, 0.1)
    assert separability(vectors, LABELS, DOMAINS, 0.1) == pytest.approx(expected, rel=1e-5)


def test_info_nce_is_the_cross_entropy_of_picking_the_twin():
    views, terms = torch.randn(8, 5), []
    for i, view in enumerate(views):
        likeness = {k: math.exp(cosine(view, views[k]) / 0.8) for k in range(8) if k != i}
        terms.append(-math.log(likeness[(i + 4) % 8] / sum(likeness.values())))
    assert info_nce(views[:4], views[4:], 0.8) == pytest.approx(fmean(terms), rel=1e-5)


def test_each_source_has_its_own_risk_and_an_absent_one_has_none():
    logits = torch.randn(12)
    rows = list(zip(logits.tolist(), LABELS, DOMAINS, strict=True))
    means = [fmean(cross_entropy(x, y) for x, y, d in rows if d == e) for e in range(3)]
    expected = [mean / 4 for mean in (*means, 0)]
    assert source_risks(logits, LABELS, DOMAINS, 4).tolist() == pytest.approx(expected, rel=1e-5)


def test_the_normalised_head_compares_unit_features_with_each_classs_unit_weights():
    head, features = NormalisedHead(6, 4).eval(), torch.randn(3, 6)
    logits, unit = head(features)
    attack, live = head.classes.weight.detach()
    expected = [cosine(h, live) - cosine(h, attack) for h in head.bottleneck(features).detach()]
    assert logits.tolist() == pytest.approx(expected, abs=1e-6)
    assert unit.norm(dim=1).tolist() == pytest.approx([1] * 3)


@pytest.mark.parametrize("progress", [0, 0.1, 1])
def test_the_discriminator_reverses_the_features_gradient_and_not_its_own(progress):
    critic, features = SourceDiscriminator(4, 3).eval(), torch.randn(5, 4, requires_grad=True)
    wrt = [features, critic.layers[0].weight]
    plain = torch.autograd.grad(critic.layers(features).square().sum(), wrt)
    ours = torch.autograd.grad(critic(features, progress).square().sum(), wrt)
    torch.testing.assert_close(ours, (-math.tanh(5 * progress) * plain[0], plain[1]))


def test_style_contrast_moves_only_the_shuffled_features():
    own, shuffled = (torch.randn(4, 5, requires_grad=True) for _ in range(2))
    signs = [1, -1, -1, 1]
    loss = style_contrast(own, shuffled, torch.tensor(signs) > 0)
    pairs = zip(signs, own.detach(), shuffled.detach(), strict=True)
    assert loss.item() == pytest.approx(fmean(-y * cosine(a, b) for y, a, b in pairs), rel=1e-5)
    loss.backward()
    assert own.grad is None and shuffled.grad.any()


def test_an_adain_block_uses_both_its_convolutions():
    block, maps, style = AdainBlock(3), torch.randn(2, 3, 4, 4), torch.randn(2, 2, 3)

    def adain(x):
        x = x.clone()
        for n in range(2):
            for c in range(3):
                standard = (x[n, c] - x[n, c].mean()) / (x[n, c].var(correction=0) + 1e-5).sqrt()
                x[n, c] = standard * style[n, 0, c] + style[n, 1, c]
        return x

    with torch.no_grad():
        expected = maps + adain(block.second(adain(block.first(maps)).relu()))
        torch.testing.assert_close(block(maps, style), expected)


def test_alignment_turns_each_head_towards_the_least_similar_at_its_own_length():
    weights = torch.randn(4, 6)
    for e, turned in enumerate(aligned(weights, 0.005)):
        own, others = weights[e], [w for k, w in enumerate(weights) if k != e]
        farthest = min(others, key=lambda other: cosine(own, other))
        mixed = 0.995 * own / own.norm() + 0.005 * farthest / farthest.norm()
        torch.testing.assert_close(turned, own.norm() * mixed / mixed.norm())
    torch.testing.assert_close(aligned(weights[:1], 0.005), weights[:1])


def test_a_central_difference_is_two_convolutions():
    layer, maps = CentralDifference(3, 4, 0.7), torch.randn(2, 3, 5, 5)
    summed = layer.weight.sum((2, 3), keepdim=True)
    expected = conv2d(maps, layer.weight, padding=1) - 0.7 * conv2d(maps, summed)
    torch.testing.assert_close(layer(maps), expected)


def test_the_depth_contrast_compares_each_pixel_with_its_eight_neighbours():
    depth, target = torch.rand(2, 2, 1, 5, 5)
    offsets = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    inner = [(y, x) for y in (1, 2, 3) for x in (1, 2, 3)]
    errors = depth_errors(depth, target)
    for n, (d, t) in enumerate(zip(depth[:, 0], target[:, 0], strict=True)):
        terms = [
            ((d[y + i, x + j] - d[y, x]) - (t[y + i, x + j] - t[y, x])) ** 2
            for y, x in inner
            for i, j in offsets
        ]
        assert errors["contrast"][n] == pytest.approx(fmean(terms), rel=1e-5)
        assert errors["depth"][n] == pytest.approx(((d - t) ** 2).mean().item(), rel=1e-5)


def test_prompt_consistency_sets_the_drawn_prompts_against_the_rest():
    (first, second), prompts = torch.randn(2, 2, 5), torch.randn(2, 6, 5)
    drawn, terms = [[0, 0, 4], [5, 1, 2]], []
    for n, own in enumerate(drawn):
        rest = [k for k in range(6) if k not in own]
        some, others = prompts[n, own].mean(0), prompts[n, rest].mean(0)
        terms.append((cosine(first[n], some) - cosine(second[n], others)) ** 2)
    loss = prompt_consistency(first, second, prompts, torch.tensor(drawn))
    assert loss == pytest.approx(fmean(terms), rel=1e-5)


def test_group_scaling_weighs_each_risk_by_its_standing_and_passes_no_gradient_through_that():
    logits = torch.randn(12, requires_grad=True)
    groups = list(zip(DOMAINS.tolist(), LABELS.tolist(), strict=True))
    risks = dict.fromkeys(groups, 0)
    for logit, group in zip(logits.tolist(), groups, strict=True):
        risks[group] += cross_entropy(logit, group[1]) / 12
    mean, deviation = fmean(risks.values()), stdev(risks.values())
    scales = {
        group: 1 + 1.5 * (1 / (1 + math.exp(-2 * (risk - mean) / deviation / math.log(3))) - 0.5)
        for group, risk in risks.items()
    }
    loss = group_scaled_risk(logits, LABELS, DOMAINS, 3)
    assert loss.item() == pytest.approx(sum(risks[g] * scales[g] for g in risks), rel=1e-5)
    slopes = torch.tensor([scales[g] for g in groups]) * (logits.sigmoid() - LABELS) / 12
    torch.testing.assert_close(torch.autograd.grad(loss, logits)[0], slopes)
    assert group_scaled_risk(logits, LABELS * 0, DOMAINS * 0, 1).isfinite()


def test_the_decomposed_contrast_ignores_what_lies_in_the_plane_of_the_classes():
    images, classes = torch.randn(12, 5) / 2, torch.randn(2, 5)
    residuals = images - torch.linalg.lstsq(classes.T, images.T).solution.T @ classes
    assert cosine_similarity(residuals[:, None], classes, dim=2).abs().max() < 1e-5
    expected = literal_supcon(residuals, DOMAINS.tolist(), 0.1) / 11
    for moved in (images, images + torch.randn(12, 2) @ classes):
        loss = decomposed_contrast(moved, classes, DOMAINS, 0.1)
        assert loss == pytest.approx(expected, rel=1e-4)
