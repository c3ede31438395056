"""Each loss against a slow, literal version of its equation."""

import math
from itertools import combinations, permutations

import pytest
import torch
from torch.nn.functional import normalize

from lightning_fas.losses.groups import masked_mean
from lightning_fas.losses.metric import asymmetric_triplet
from lightning_fas.modules.multi_branch.losses import depth_losses, smcl
from lightning_fas.modules.multi_branch.network import DepthDiscriminator

LABELS = torch.tensor([1.0, 1, 1, 0, 0, 0, 0])
DOMAINS = torch.tensor([0, 1, 2, 0, 0, 1, 1])


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def literal_equation_2(vectors, labels, temperature):
    total = 0
    for i, anchor in enumerate(vectors):
        others = [a for a in range(len(vectors)) if a != i]
        positives = [p for p in others if labels[p] == labels[i]]
        below = sum(math.exp(anchor @ vectors[a] / temperature) for a in others)
        shares = [math.exp(anchor @ vectors[p] / temperature) / below for p in positives]
        total -= sum(map(math.log, shares)) / len(positives)
    return total / len(vectors)


@pytest.mark.parametrize("labels", [LABELS, torch.ones(7)])
def test_smcl_is_equation_2_over_six_pairs(labels):
    views = [normalize(torch.randn(7, 5)) for _ in range(4)]
    terms = [
        literal_equation_2([*a, *b], [*labels, *labels], 0.1) for a, b in combinations(views, 2)
    ]
    assert len(terms) == 6
    assert smcl(views, labels) == pytest.approx(sum(terms), rel=1e-5)


def test_the_triplet_loss_pools_live_faces_and_separates_each_sources_attacks():
    vectors = 3 * torch.randn(7, 5)
    unit = [vector / vector.norm() for vector in vectors]
    classes = ["live"] * 3 + ["first"] * 2 + ["second"] * 2
    terms = [
        (unit[a] - unit[p]).norm() - (unit[a] - unit[n]).norm() + 0.1
        for a, p, n in permutations(range(7), 3)
        if classes[a] == classes[p] != classes[n]
    ]
    violating = [term for term in terms if term > 0]
    assert 0 < len(violating) < len(terms)
    expected = float(sum(violating) / len(violating))
    assert asymmetric_triplet(vectors, LABELS, DOMAINS) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("labels", "expected"), [(LABELS, 0.1), (torch.ones(7), 0)])
def test_the_triplet_loss_is_finite_for_identical_vectors_and_one_class(labels, expected):
    vectors = torch.ones(7, 4, requires_grad=True)
    loss = asymmetric_triplet(vectors, labels, DOMAINS)
    loss.backward()
    assert loss.item() == pytest.approx(expected)
    assert vectors.grad.isfinite().all()


def test_one_backward_pass_gives_each_side_of_the_gan_its_own_gradient():
    critic, image = DepthDiscriminator([4, 8]), torch.randn(3, 3, 16, 16)
    generated, target = torch.randn(3, 1, 8, 8, requires_grad=True), torch.rand(3, 1, 8, 8)
    generator_loss = ((critic(generated, image) - 1) ** 2).mean() + (
        generated - target
    ).abs().mean()
    critic_loss = (((critic(target, image) - 1) ** 2) + critic(generated, image) ** 2).mean() / 2
    total = sum(term.mean() for term in depth_losses(generated, target, image, critic).values())
    total.backward()
    torch.testing.assert_close(total, generator_loss + critic_loss)
    torch.testing.assert_close(generated.grad, torch.autograd.grad(generator_loss, generated)[0])
    weights = list(critic.parameters())
    torch.testing.assert_close([w.grad for w in weights], torch.autograd.grad(critic_loss, weights))


def test_masked_frames_add_nothing():
    values = torch.tensor([1.0, 9, 3])
    assert masked_mean(values, torch.tensor([1, 0, 1])) == 2
    assert masked_mean(values, torch.zeros(3)) == 0
