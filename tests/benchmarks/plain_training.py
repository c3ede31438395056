"""Training as the field's scripts do it: image dumps, transforms in workers, eager float32."""

import time

import torch
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, interpolate
from torch.utils.data import DataLoader, RandomSampler
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

from tests.benchmarks.plain_preparation import ALPHAS, CROP

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NORMALISE = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
AUGMENT = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomRotation(10), v2.ColorJitter(*[0.2] * 3)])
RANDOM_PATCH = v2.Compose([v2.RandomResizedCrop(CROP, (0.1, 0.4)), v2.RandomErasing(value=0.5)])


def frequency_views(picture, patch):
    def blur(factor):
        return interpolate(avg_pool2d(picture[None], factor), picture.shape[1:], mode="bilinear")[0]

    plain = {"image": picture, "low": blur(2), "rgb": patch(picture)}
    return {name: NORMALISE(v) for name, v in plain.items()} | {"high": 25 * (picture - blur(4))}


def label_of(folder):
    return torch.tensor(float("live" in folder.name))


class Dumps:
    def __init__(self, files, read):
        self.files, self.read = files, read

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return self.read(self.files[index]) | {"label": label_of(self.files[index].parent)}


def read_crop(file):
    depth = decode_image(file.with_name(file.name.replace("crop", "depth")))
    depth = tv_tensors.Mask(v2.functional.resize(depth, [CROP, CROP]))
    picture, depth = AUGMENT(tv_tensors.Image(decode_image(file)), depth)
    targets = {"depth": avg_pool2d(depth / 255, 8), "has_depth": True, "domain": 0}
    return frequency_views(picture / 255, RANDOM_PATCH) | targets


def read_blend(file):
    return {"image": NORMALISE(decode_image(file) / 255)}


def batches(dataset, size, workers, steps=None):
    sampler = steps and RandomSampler(dataset, True, steps * size)
    for batch in DataLoader(dataset, size, sampler=sampler, num_workers=workers):
        yield {name: values.to(DEVICE) for name, values in batch.items()}


def step(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def train_multi_branch(model, folders, batch_size, steps, workers):
    """The time at the end of each step."""
    crops = Dumps([file for folder in folders for file in folder.glob("crop-*")], read_crop)
    optimizer, ends = torch.optim.Adam(model.to(DEVICE).parameters(), 3e-4), []
    for batch in batches(crops, batch_size, workers, steps):
        step(optimizer, sum(model.losses(model(batch), batch).values()))
        ends.append(time.perf_counter())
    return ends


def fit_ensemble(model, folds, dev, batch_size, steps, workers):
    """Every stage, each with one validation at its end. Returns the dev videos' scores.

    `folds` and `dev` hold folders of dumps. Each CNN's features are computed once.
    """
    model, seen = model.to(DEVICE), [folder for fold in folds[:-1] for folder in fold]
    outputs = {folder: [] for folder in (*folds[-1], *dev)}
    for alpha, cnn, base, plan in zip(
        ALPHAS, model.cnns, model.bases, model.base_plans, strict=True
    ):
        files = {f: sorted(f.glob(f"alpha{alpha}-*")) for f in (*seen, *folds[-1], *dev)}

        def blends(folders, steps=None, files=files):
            dumps = Dumps([file for folder in folders for file in files[folder]], read_blend)
            return batches(dumps, batch_size, workers, steps)

        optimizer = torch.optim.SGD(cnn.parameters(), 1e-4, momentum=0.9)
        _train(cnn, classify_images, optimizer, blends(seen, steps), blends(dev))
        with torch.no_grad():
            rows = torch.cat([classify_images(cnn, batch)[1] for batch in blends(files)])
        features = dict(zip(files, rows.split([len(own) for own in files.values()]), strict=True))
        own = [folder for number in plan.folds for folder in folds[number]]
        _train_rnn(base, 1e-4, features, own, dev, batch_size, steps)
        for folder, found in outputs.items():
            found.append(sequence_logits(base, features[folder]).sigmoid())
    stacked = {folder: torch.stack(found, dim=1) for folder, found in outputs.items()}
    _train_rnn(model.meta, 0.01, stacked, folds[-1], dev, batch_size, steps)
    return [sequence_logits(model.meta, stacked[folder]).mean().item() for folder in dev]


@torch.no_grad()
def sequence_logits(network, rows):
    return torch.cat([network(window[None])[0][0] for window in rows.split(3)])


def classify_images(cnn, batch):
    features = cnn.backbone(batch["image"]).mean((2, 3))  # `cnn` itself would go channels-last.
    return cnn.head(features)[:, 0], features


def _train_rnn(network, rate, features, train, dev, batch_size, steps):
    def windows(folders, steps=None):
        items = [
            {"rows": window, "label": label_of(folder).repeat(3)}
            for folder in folders
            for window in features[folder].split(3)
            if len(window) == 3
        ]
        return batches(items, batch_size, 0, steps)

    optimizer = torch.optim.Adam(network.parameters(), rate)
    _train(
        network, lambda n, batch: n(batch["rows"]), optimizer, windows(train, steps), windows(dev)
    )


def _train(network, forward, optimizer, training, validation):
    def loss(batch):
        return binary_cross_entropy_with_logits(forward(network, batch)[0], batch["label"])

    network.train()
    for batch in training:
        step(optimizer, loss(batch))
    network.eval()
    with torch.no_grad():
        return sum(loss(batch).item() for batch in validation)
