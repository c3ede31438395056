"""A grid file: which recipes run on which cells, with which seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from data_modules.catalog import Catalog, unseen_attacks
from data_modules.errors import InputError
from data_modules.storage.digests import digest_of
from lightning_fas.training.config import Config, folder_name, overlay, parse_config, read_config

CELL_KEYS = ("cells", "leave_one_out", "leave_one_attack_out")
GRID_KEYS = ("recipes", "variants", "seeds", *CELL_KEYS)


@dataclass(frozen=True)
class Cell:
    name: str
    sources: list[str]
    target: str
    group: str = ""
    """Cells of one group are folds, and the table adds their mean and deviation."""


@dataclass(frozen=True)
class Run:
    recipe: str
    """The recipe's name, and after a slash the variant's."""
    cell: Cell
    seed: int
    config: Config

    def __str__(self) -> str:
        return f"{self.recipe}, {self.cell.name}, seed {self.seed}"


@dataclass(frozen=True)
class Grid:
    name: str
    recipes: list[str]
    cells: list[Cell]
    seeds: list[int]
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Named changes of settings, each of which is run with every recipe."""
    arguments: Sequence[str] = ()
    """Options of `fit` for every run."""

    @property
    def names(self) -> dict[str, list[str]]:
        """The table's name for each recipe and variant, with the arguments of `fit` that make it.

        A variant comes last, so that no shared setting can make its name untrue.
        """
        shared = [*overlay({"wandb": {"group": self.name}}), *self.arguments]
        return {
            f"{Path(recipe).stem}/{variant}".rstrip("/"): ["-c", recipe, *shared, *overlay(changes)]
            for recipe in self.recipes
            for variant, changes in (self.variants or {"": {}}).items()
        }

    def runs(self, folder: Path) -> list[Run]:
        runs = []
        seen: dict[str, str] = {}
        for name, arguments in self.names.items():
            base = parse_config([*arguments, "--run_dir", str(folder)])
            if (twin := seen.setdefault(digest_of(arguments[1], base.settings), name)) != name:
                raise InputError(f"With these options, {twin} and {name} are the same experiment.")
            runs += [
                Run(name, cell, seed, _configure(base, name, cell, seed, folder))
                for cell in self.cells
                for seed in self.seeds
            ]
        rows = len(self.recipes) * max(1, len(self.variants)) * len(self.cells)
        if len({run.config.run_dir for run in runs}) < rows * len(self.seeds):
            raise InputError("Two recipes, variants, cells or seeds of the grid share a name.")
        return runs


def _configure(base: Config, name: str, cell: Cell, seed: int, folder: Path) -> Config:
    data = base.settings["data"] | {"sources": cell.sources, "target": cell.target}
    run_dir = folder.joinpath(*map(folder_name, (*name.split("/"), cell.name, f"seed-{seed}")))
    return Config(base.settings | {"data": data, "seed_everything": seed}, name, run_dir)


def load_grid(
    files: Sequence[str], flags: Mapping[str, Any] | None = None, arguments: Sequence[str] = ()
) -> Grid:
    """Lay `files` and then `flags` over each other. Their other keys are settings of `fit`."""
    keys: dict[str, Any] = {}
    overlays = []
    for layer in [*map(read_config, files), dict(flags or {})]:
        if len(given := [key for key in CELL_KEYS if key in layer]) > 1:
            raise InputError(f"A grid takes either {given[0]} or {given[1]}, not both.")
        keys = {key: value for key, value in keys.items() if not (given and key in CELL_KEYS)}
        keys |= {key: layer.pop(key) for key in GRID_KEYS if key in layer}
        overlays += overlay(layer)
    if not any(map(keys.get, CELL_KEYS)) or not keys.get("recipes"):
        raise InputError(
            "A grid needs recipes, and cells or leave_one_out or leave_one_attack_out. "
            "Try --config b."
        )
    seeds = _names(keys.get("seeds", [0]), "seeds")
    if not all(seed.isdecimal() for seed in seeds):
        raise InputError(f"seeds must be whole numbers, not {seeds}.")
    variants = keys.get("variants") or {}
    if not isinstance(variants, dict) or not all(
        isinstance(v or {}, dict) for v in variants.values()
    ):
        raise InputError("variants must map each name to settings, such as {a: {model: {…}}}.")
    grid = Grid(
        name=Path(files[0]).stem if files else "grid",
        recipes=_names(keys["recipes"], "recipes"),
        cells=[],
        seeds=list(map(int, seeds)),
        variants={str(name): changes or {} for name, changes in variants.items()},
        arguments=[*overlays, *arguments],
    )
    return replace(grid, cells=_cells(keys, grid))


def is_grid(name: str) -> bool:
    return not read_config(name).keys().isdisjoint(GRID_KEYS)


def _names(value: Any, key: str) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not values or not all(isinstance(each, str | int) for each in values):
        raise InputError(f"{key} must be a list, such as [a, b], not {value}.")
    return list(map(str, values))


def _cells(keys: Mapping[str, Any], grid: Grid) -> list[Cell]:
    if "leave_one_out" in keys:
        return _leave_one_out(_names(keys["leave_one_out"], "leave_one_out"))
    if "leave_one_attack_out" in keys:
        datasets = _names(keys["leave_one_attack_out"], "leave_one_attack_out")
        root = parse_config(next(iter(grid.names.values()))).settings["data"]["root"]
        return _leave_one_attack_out(datasets, Catalog(root))
    if not isinstance(keys["cells"], list):
        raise InputError("cells must be a list, such as [{sources: [O, C], target: M}].")
    return list(map(_cell, keys["cells"]))


def _cell(cell: Any) -> Cell:
    required = {"sources", "target"}
    if not isinstance(cell, dict) or not required <= set(cell) <= {*required, "name", "group"}:
        raise InputError(f"A cell takes name, sources, target and optionally group, not {cell}.")
    sources, target = _names(cell["sources"], "sources"), str(cell["target"])
    name = cell.get("name") or "+".join(Path(s).name for s in sources) + f"_to_{Path(target).name}"
    return Cell(str(name), sources, target, str(cell.get("group", "")))


def _leave_one_out(datasets: list[str]) -> list[Cell]:
    if len(set(datasets)) < max(2, len(datasets)):
        raise InputError("leave_one_out needs two or more different datasets.")
    names = [Path(dataset).name for dataset in datasets]
    names = names if len(set(names)) == len(names) else datasets
    return [
        Cell(name, [d for d in datasets if d != target], target)
        for name, target in zip(names, datasets, strict=True)
    ]


def _leave_one_attack_out(datasets: list[str], catalog: Catalog) -> list[Cell]:
    """A fold for each attack type of each dataset, which is both its source and its target."""
    cells = []
    for spec in datasets:
        if (dataset := catalog.open(spec)).protocol:
            raise InputError(f"leave_one_attack_out takes whole datasets, and {spec} is a part.")
        for attack_type in unseen_attacks.attack_types(dataset):
            name = attack_type if len(datasets) == 1 else f"{dataset.name}_{attack_type}"
            fold = f"{spec}@{unseen_attacks.PREFIX}{attack_type}"
            cells.append(Cell(name, [fold], fold, dataset.name))
    return cells
