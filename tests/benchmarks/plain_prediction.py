"""A raw video to a score, as the field's scripts do it."""

import cv2
import torch
from torch.utils.data import default_collate
from torchvision.transforms import v2

from lightning_fas.modules import LinearProbe, MultiBranch, StackedEnsemble
from tests.benchmarks.plain_preparation import crop, find_face, read_video
from tests.benchmarks.plain_training import (
    DEVICE,
    NORMALISE,
    classify_images,
    frequency_views,
    sequence_logits,
)


def to_picture(bgr):
    return torch.from_numpy(bgr[..., ::-1].transpose(2, 0, 1).copy()).to(DEVICE) / 255


@torch.no_grad()
def score(model, path):
    settings = model.inputs.product
    if isinstance(model, StackedEnsemble):
        return _score_segments(model, read_video(path, 0, settings.size, settings.length)[1])
    return _score_faces(model, read_video(path, settings.frames, size=None)[0].values())


def score_frame(model, rgb):
    frame = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return _score_faces(model, [(frame, find_face(frame))])


def _score_faces(model, faces):
    settings = model.inputs.product
    margins = (settings.margin, *settings.context)
    return score_crops(model, [crop(*face, m, settings.size) for face in faces for m in margins])


@torch.no_grad()
def score_crops(model, crops):
    pictures, size = [to_picture(each) for each in crops], len(crops[0])
    if isinstance(model, MultiBranch):
        patch = v2.Compose([v2.CenterCrop(size // 2), v2.Resize(size)])
        views = [frequency_views(picture, patch) for picture in pictures]
        return model(default_collate(views)).logits.mean().item()
    if isinstance(model, LinearProbe):
        by_frame = torch.stack(pictures).unflatten(0, (-1, len(model.crop_shares)))
        return model(model.inputs.views.derive(by_frame)).logits.mean().item()
    return model.head(model.centre(model.backbone(NORMALISE(torch.stack(pictures))))).mean().item()


def _score_segments(model, segments):
    probabilities = []
    for images, cnn, base in zip(zip(*segments, strict=True), model.cnns, model.bases, strict=True):
        batch = {"image": NORMALISE(torch.stack([to_picture(image) for image in images]))}
        probabilities.append(sequence_logits(base, classify_images(cnn, batch)[1]).sigmoid())
    return sequence_logits(model.meta, torch.stack(probabilities, dim=1)).mean().item()
