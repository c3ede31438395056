"""Preparation as the field's scripts do it, though with one decoding pass and every core."""

from copy import deepcopy
from functools import cache
from multiprocessing import get_context

import cv2
import numpy as np
import torch
from facenet_pytorch import MTCNN

from data_modules.depth import maps as depth
from data_modules.faces.cascade import load_networks

CROP, MARGIN, KEPT = 256, 0.1, 8
SIZE, SEGMENT, ALPHAS, CORNERS = 224, 40, (0.5, 1.0, 1.5), 500


@cache
def mtcnn():
    """`MTCNN()`, whose own loader fails on recent torch."""
    detector = MTCNN.__new__(MTCNN)
    torch.nn.Module.__init__(detector)
    detector.pnet, detector.rnet, detector.onet = deepcopy(load_networks())
    detector.to(memory_format=torch.contiguous_format)
    detector.min_face_size, detector.thresholds, detector.factor = 20, [0.6, 0.7, 0.7], 0.709
    detector.select_largest, detector.device = True, torch.device("cpu")
    return detector


def find_face(frame):
    boxes, _ = mtcnn().detect(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    return None if boxes is None else boxes[0].astype(float)


def crop(frame, box, margin=MARGIN, size=CROP):
    side = round(max(box[2:] - box[:2]) * (1 + margin))
    corner = np.rint((box[:2] + box[2:] - side) / 2).astype(int)
    left, top = np.minimum(corner, np.array(frame.shape[1::-1]) - side).clip(0)
    face = frame[top : top + side, left : left + side]
    return cv2.resize(face, (size, size), interpolation=_interpolation(face, size))


def _interpolation(image, size):
    return cv2.INTER_AREA if min(image.shape[:2]) >= size else cv2.INTER_LINEAR


@cache
def _matcher():
    return cv2.FastFeatureDetector_create(), cv2.xfeatures2d.FREAK_create()


def _describe(frame):
    fast, freak = _matcher()
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    return freak.compute(grey, sorted(fast.detect(grey), key=lambda k: -k.response)[:CORNERS])


def blends(frames, size):
    """One segment's image at each alpha."""
    first, total = frames[0], frames[0].astype(np.float32)
    corners, descriptors = _describe(first)
    for frame in frames[1:]:
        own, own_descriptors = _describe(frame)
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(own_descriptors, descriptors)
        source = np.float32([own[match.queryIdx].pt for match in matches])
        target = np.float32([corners[match.trainIdx].pt for match in matches])
        motion, _ = cv2.estimateAffinePartial2D(source, target)
        aligned = cv2.warpAffine(
            frame, motion, first.shape[1::-1], first.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        cv2.accumulate(aligned, total)
    mean, first = (
        cv2.resize(image, (size, size), interpolation=_interpolation(image, size))
        for image in (total / len(frames), first.astype(np.float32))
    )
    return [(a * mean + (1 - a) * first).clip(0, 255).round().astype(np.uint8) for a in ALPHAS]


def read_video(path, faces=KEPT, size=SIZE, length=SEGMENT):
    """The kept BGR frames by index, each with its face box, and every segment's blends."""
    capture = cv2.VideoCapture(str(path))
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    kept = set(np.linspace(0, count - 1, faces).astype(int))
    found, images, pending = {}, [], []
    for index in range(count):
        decoded, frame = capture.read()
        if not decoded:
            break
        if index in kept and (box := find_face(frame)) is not None:
            found[index] = frame, box
        if size:
            pending.append(frame)
            if len(pending) == length:
                images.append(blends(pending, size))
                pending = []
    if len(pending) >= length / 2 or (pending and not images):
        images.append(blends(pending, size))
    return found, images


def dump_video(path, out):
    folder = out / path.stem
    folder.mkdir(parents=True)
    found, segments = read_video(path)
    for number, (frame, box) in enumerate(found.values()):
        face = crop(frame, box)
        cv2.imwrite(folder / f"crop-{number}.png", face)
        points = depth.fit_mesh(face[..., ::-1].copy()) if "live" in path.stem else None
        target = np.zeros((32, 32)) if points is None else depth.render(points, 32)
        cv2.imwrite(folder / f"depth-{number}.png", (255 * target).astype(np.uint8))
    for number, images in enumerate(segments):
        for alpha, image in zip(ALPHAS, images, strict=True):
            cv2.imwrite(folder / f"alpha{alpha}-{number}.png", image)


def dump_videos(paths, out, cores):
    with get_context("fork").Pool(min(cores, len(paths)), torch.set_num_threads, (1,)) as pool:
        pool.starmap(dump_video, [(path, out) for path in paths], chunksize=1)
