"""Depth targets made elsewhere: crops go out to one folder, and maps come back in its twin."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from data_modules.cache.store import Cache, Video
from data_modules.depth.maps import DepthMaps
from data_modules.errors import InputError, UnreadableError
from data_modules.faces import MTCNN, FaceCrops
from data_modules.media.images import read_image, resize
from data_modules.media.products import Item
from data_modules.storage.digests import digest_of, file_digests
from data_modules.storage.files import atomic, list_files

log = logging.getLogger(__name__)


def _name(video: Video, crops: FaceCrops, position: int) -> Path:
    """Named by content and settings, so that a map is not paired with another crop.

    Users keep their maps, so unlike the cache's names these must not change with our code.
    """
    detector = [] if crops.detector == MTCNN() else [crops.detector.spec]
    folder = f"FaceCrops-{digest_of(crops, 1, *detector)[:12]}"
    return Path(folder, video.key[:2], f"{video.key}_{position}.png")


def _live_crops(videos: Sequence[Video]) -> Iterator[tuple[Video, int]]:
    """An attack's target is zero, and needs no map."""
    return ((v, position) for v in videos if v.record.is_live for position in range(v.count))


def write_crops(videos: Sequence[Video], crops: FaceCrops, cache: Cache, folder: Path) -> int:
    """Write the live videos' crops as PNG files, and return how many there are."""
    wanted = list(_live_crops(videos))
    for video, position in wanted:
        if not (path := folder / _name(video, crops, position)).exists():
            with atomic(path, private=True) as temporary:
                image = Image.fromarray(cache.read(video, crops, position)["crop"])
                image.save(temporary, compress_level=1)
    return len(wanted)


@dataclass(frozen=True)
class DepthFolder:
    """Grey PNG maps, white nearest, under their crops' names. A crop may lack its map."""

    folder: Path
    cache: Cache

    def identity(self) -> str:
        names = list_files(self.folder)
        digests = file_digests([self.folder / name for name in names], self.cache.digests)
        contents = [[name, digests[self.folder / name]] for name in names]
        return f"{len(names)} files, {digest_of(contents)[:12]}"

    def check(self, videos: Sequence[Video], depth: DepthMaps) -> None:
        found = [self._path(*crop, depth).exists() for crop in _live_crops(videos)]
        if not any(found):
            raise InputError(
                f"{self.folder} has no map of any live training crop. Write the crops with prepare "
                "--crops_dir and the same --config, and save each map under its crop's name."
            )
        if not all(found):
            log.warning(
                f"{found.count(False)} of {len(found)} live crops have no depth map, and so no "
                f"depth loss. Save each missing map in {self.folder}, under its crop's name."
            )

    def read(self, video: Video, depth: DepthMaps, position: int) -> Item:
        path, size = self._path(video, position, depth), depth.size
        if not path.exists():
            return {"depth": np.zeros((size, size), np.float32), "has_depth": np.array(False)}
        try:
            grey = read_image(path).mean(axis=2, dtype=np.float32) / 255
        except UnreadableError as error:
            raise InputError(f"Cannot read the depth map {path}: {error}") from error
        return {"depth": resize(grey, size, size), "has_depth": np.array(True)}

    def _path(self, video: Video, position: int, depth: DepthMaps) -> Path:
        return self.folder / _name(video, depth.crops, position)
