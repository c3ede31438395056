"""A timm model's pretrained weights, from the Hugging Face hub."""

from dataclasses import dataclass
from pathlib import Path

import timm
from huggingface_hub import constants, get_session, hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError

from data_modules.errors import InputError
from data_modules.storage.downloads import PATIENCE, SourceError, models_folder

FILES = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class HubWeights:
    """Kept as a plain file: the links of the hub's own cache do not survive every way to copy."""

    repository: str

    @classmethod
    def of(cls, name: str) -> "HubWeights":
        if not (repository := getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)):
            raise InputError(f"timm has no pretrained weights for '{name}'.")
        return cls(repository)

    def __str__(self) -> str:
        return f"the backbone {self.repository}"

    @property
    def folder(self) -> Path:
        return models_folder() / self.repository

    def find(self) -> Path | None:
        return next(filter(Path.exists, (self.folder / file for file in FILES)), None)

    def check_reachable(self) -> None:
        # Not for the file itself, which a mirror may take minutes to get.
        try:
            status = get_session().head(constants.ENDPOINT, timeout=PATIENCE).status_code
        except Exception as error:  # The hub's releases differ in their HTTP library.
            raise SourceError(f"the hub cannot be reached ({type(error).__name__})") from error
        if status in (502, 503, 504):
            raise SourceError(f"the hub cannot be reached (HTTP {status})")

    def download(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            try:
                return Path(hf_hub_download(self.repository, FILES[0], local_dir=self.folder))
            except RemoteEntryNotFoundError:  # Some repositories have only the older format.
                return Path(hf_hub_download(self.repository, FILES[1], local_dir=self.folder))
        except Exception as error:
            raise SourceError(str(error).partition("\n")[0] or type(error).__name__) from error
