"""The command line. Each command's module is imported only when it is called."""

import argparse
import gc
import importlib
import io
import sys
from collections.abc import Sequence
from itertools import islice
from types import ModuleType

from lightning_fas import console

COMMANDS = {
    "fit": "Train a recipe, set its threshold and score the target",
    "test": "Score another dataset with a trained model",
    "validate": "Score a trained model's dev set",
    "predict": "Decide whether images and videos are live",
    "calibrate": "Set a model's threshold for a target APCER or BPCER",
    "robustness": "Count a model's errors on dark, tinted, blurred, noisy and distant pictures",
    "export": "Write a model as one ONNX file",
    "protocol": "Run a grid of experiments and write its table",
    "evaluate": "Compute the metrics from anyone's score files",
    "index": "List a dataset's videos",
    "prepare": "Fill the cache ahead of training",
    "cache": "Show the cache's place and size, or prune or clear it",
    "download": "Fetch a recipe's or a grid's pretrained weights, for use offline",
    "audit": "Look for leaks and shortcuts in datasets",
    "report": "Write a run's or a grid's report.html",
    "explain": "Draw what a model looks at in an image or video",
    "dashboard": "Save a Weights & Biases workspace with our panels",
    "demo-data": "Write a simulated corpus in the four benchmarks' layouts",
}
SHARED_MODULES = {
    "data": ("index", "cache", "demo_data"),
    "fit": ("fit", "test", "validate", "calibrate"),
    "predict": ("predict", "explain", "export"),
    "prepare": ("prepare", "download"),
    "report": ("report", "dashboard"),
}
"""Each has a function for each of its commands. Any other command is its own module's `main`."""


def main(args: Sequence[str]) -> int:
    """Run one command, and return its exit code."""
    listing = "\n".join(f"  {name:<12}{purpose}" for name, purpose in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="python -m lightning_fas",
        description=f"Face anti-spoofing experiments.\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="add --help for more")
    command = parser.parse_args(args[:1]).command
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would redirect in its code page.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    name = command.replace("-", "_")
    shared = next((module for module, names in SHARED_MODULES.items() if name in names), None)
    module, function = f"{__name__}.{shared or name}", name if shared else "main"
    return console.run(lambda: getattr(_import(module), function)(list(args[1:])))


def _import(name: str) -> ModuleType:
    """Torch's imports make many lasting objects, which the collector would search in vain."""
    if name not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]


def command_parser(command: str) -> argparse.ArgumentParser:
    """A parser for a command that needs no torch."""
    return argparse.ArgumentParser(
        prog=f"python -m lightning_fas {command}",
        description=f"{COMMANDS[command]}.",
        allow_abbrev=False,
    )


def add_model_arguments(parser: argparse.ArgumentParser, kinds: str = "a run's model.ckpt") -> None:
    parser.add_argument("--ckpt_path", type=str, required=True, help=kinds)
    parser.add_argument(
        "--trust", action="append", default=[], help="a module of yours that the model may import"
    )


def parse_with_passthrough(
    parser: argparse.ArgumentParser, args: Sequence[str]
) -> tuple[argparse.Namespace, list[str]]:
    """The command's own options, and the dotted ones, with their values, that are for `fit`."""
    own, passed = [], []
    words = iter(args)
    for word in words:
        name = word.partition("=")[0]
        if name.startswith(
            ("--data.", "--model.", "--trainer.", "--wandb.", "--losses", "--init_from")
        ):
            passed += [word] if "=" in word else [word, *islice(words, 1)]
        else:
            own.append(word)
    return parser.parse_intermixed_args(own), passed
