"""FLIP-MCL's two further views of each face, and its two views of the face's class."""

import torch
from kornia import augmentation as kornia
from torch import Tensor
from torch.nn.functional import cosine_similarity, mse_loss, one_hot

from data_modules.transforms.augmentation import Augmentation
from data_modules.transforms.views import Batch, Views, normalise

DRAWN_PROMPTS = 3


class ContrastiveViews(Views):
    """In training, adds `views`, (2B, 3, H, W): SimCLR's changes of the batch, and then others."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.change = Augmentation(
            [
                kornia.RandomResizedCrop((size, size), (0.08, 1.0), cropping_mode="resample"),
                kornia.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
                kornia.RandomGrayscale(p=0.2),
                kornia.RandomGaussianBlur(13, (0.1, 2.0), p=0.5),
                kornia.RandomHorizontalFlip(),
            ]
        )

    def derive(self, picture: Tensor, random: bool = False) -> Batch:
        views = super().derive(picture)
        if random:
            views["views"] = normalise(self.change(picture.repeat(2, 1, 1, 1), None)[0])
        return views


def prompt_consistency(first: Tensor, second: Tensor, prompts: Tensor, drawn: Tensor) -> Tensor:
    """Two (B, D) views should be equally like two different parts of their class's prompts.

    `prompts` is (B, P, D). The (B, 3) `drawn` ones make the first part, and the rest the second.
    """
    counts = one_hot(drawn, prompts.shape[1])[..., None].sum(1)
    some, others = ((prompts * weights).sum(1) for weights in (counts, counts == 0))
    return mse_loss(cosine_similarity(first, some), cosine_similarity(second, others))


def draw_prompts(prompts: Tensor) -> Tensor:
    """(B, 3) of each sample's (B, P, D) `prompts`, with replacement."""
    return torch.randint(prompts.shape[1], (len(prompts), DRAWN_PROMPTS), device=prompts.device)
