"""Reading a user's YAML file, or one that ships with the package."""

from pathlib import Path
from typing import Any

import yaml

from data_modules.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package, and a checkout beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str) -> Path:
    """A file by its path, or a shipped one by name: `ensemble`, `b`, `configs/ensemble.yaml`."""
    if (path := Path(name).expanduser()).is_file():
        return path
    stem = name.removeprefix("configs/").removesuffix(".yaml")
    folders = (CONFIGS, CONFIGS / "protocols")
    for folder in folders:
        if (path := folder / f"{stem}.yaml").is_file():
            return path
    shipped = ", ".join(sorted(path.stem for folder in folders for path in folder.glob("*.yaml")))
    raise InputError(f"There is no config '{name}'. Give a YAML file's path, or one of {shipped}.")


class _StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would drop the first value in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the key '{repeated[0]}' is given twice. Join the two.")
        return super().construct_mapping(node, deep)


def read_config(name: str) -> dict[str, Any]:
    """The keys and values of a config. A section that was left empty is left out."""
    path = find_config(name)
    try:
        content = yaml.load(path.read_text(encoding="utf-8"), _StrictLoader) or {}
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as trainer: {{max_steps: 100}}.")
    return {key: value for key, value in content.items() if value is not None}
