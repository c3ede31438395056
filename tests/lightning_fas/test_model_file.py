"""A stranger's checkpoint runs no code, and a broken one gets one message."""

import sys

import pytest
import torch

OURS = "lightning_fas.modules"
BASE = f"{OURS}.AntiSpoofingModule"


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


@pytest.fixture
def content(runs):
    return torch.load(runs["multi_branch"] / "model.ckpt", weights_only=True)


@pytest.fixture
def refusal(cli, tmp_path, monkeypatch):
    """The message for a file with this content, once it is sure that nothing ran."""
    sprung, path = tmp_path / "sprung", tmp_path / "model.ckpt"
    (tmp_path / "stranger.py").write_text(f"open({str(sprung)!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "stranger", raising=False)

    def predict(content):
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
        error = cli("predict", "--ckpt_path", path, path, fails=True).err
        assert not sprung.exists()
        return error

    return predict


def test_a_pickle_runs_nothing(refusal, content, tmp_path):
    assert "damaged" in refusal(content | {"seen": Trap(tmp_path / "sprung")})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"class_path": "stranger.Model"}, "--trust stranger"),
        ("stranger.Model", "damaged"),
        ([("class_path", "stranger.Model")], "damaged"),
        ({"class_path": BASE, "init_args": {"inputs": {"views": "stranger.Views"}}}, "--trust"),
        ({"class_path": f"{OURS}.MultiBranch", "init_args": "stranger.yaml"}, "damaged"),
        ({"class_path": f"{OURS}.MultiBranch", "init_args": {"backbone": "stranger.Net"}}, "timm"),
    ],
)
def test_no_form_of_class_path_is_imported(refusal, content, spec, message):
    content["config"]["model"] = spec
    assert message in refusal(content)


def test_a_newer_format_is_refused_whatever_else_it_holds(refusal, content):
    assert "Upgrade" in refusal({"format_version": content["format_version"] + 1})


def test_a_broken_file_is_named(refusal, content, runs):
    whole = (runs["multi_branch"] / "model.ckpt").read_bytes()
    files = [whole[:5000], b"", b"<html>Sign in</html>", b"X\x01\0\0\0\xff", [1]]
    needed = content.keys() - {"hyper_parameters", "pytorch-lightning_version", "unsaved_arguments"}
    lacking = [{key: content[key] for key in content.keys() - {gone}} for gone in needed]
    for broken in (*files, *lacking):
        assert "damaged" in refusal(broken)
