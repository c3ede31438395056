"""Kills, full disks and exhausted memory lose nothing, and are reported plainly."""

import errno
import json
import resource
import shutil
import signal
import sys
import time
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from data_modules.cache import preparation
from data_modules.cache.preparation import needed_bytes
from data_modules.cache.store import Cache
from data_modules.catalog import Catalog
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError, UnreadableError
from data_modules.faces import FaceCrops
from data_modules.loading.loaders import CacheReader
from data_modules.segments import Segments
from data_modules.storage.files import TEMPORARY
from lightning_fas import console
from lightning_fas.modules import MultiBranch
from lightning_fas.modules.ensemble.stages import SequenceStage
from lightning_fas.training.stages import load_tensors
from lightning_fas.training.trainers import scoring_trainer
from tests.lightning_fas.processes import Command, signal_before_writing, stop_at
from tests.lightning_fas.test_trainer import new_model, new_trainer


def assert_same_results(folder, other):
    for name in ("scores-dev.csv", "scores-test.csv", "result.json"):
        assert (folder / name).read_text() == (other / name).read_text()
    assert not [*folder.rglob(TEMPORARY), *folder.rglob("resume.ckpt")]


@pytest.fixture
def prepare_args(corpus, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("FAS_CACHE", str(tmp_path / "cache"))
    return ["prepare", corpus / "casia_fasd", "-c", tiny["ensemble"]]


def test_a_run_stopped_again_and_again_ends_as_if_it_never_was(cli, fit_args, tmp_path):
    options = ("--model.alphas", "[1]", "--model.base_models", "[gru]", "--trainer.max_steps", 3)
    cli(*fit_args("ensemble", tmp_path / "whole", *options))
    args = fit_args("ensemble", tmp_path / "cut", *options)
    stop_at("cnn*/best.pt", signal.SIGKILL, args)
    assert "continuing from step 2" in stop_at("cnn*/best.pt", signal.SIGKILL, args).err
    assert "same command" in stop_at("gru*/resume.ckpt", signal.SIGTERM, args).err
    stop_at("result.json", signal.SIGKILL, args)
    cli(*args)
    assert_same_results(tmp_path / "cut", tmp_path / "whole")


def test_a_test_killed_before_its_result_continues(cli, runs, tmp_path):
    args = ["test", "--ckpt_path", runs["multi_branch"] / "model.ckpt", "--run_dir", tmp_path]
    stop_at("result.json", signal.SIGKILL, args)
    assert "differs from this one" in cli(*args, "--data.target", "I", fails=True).err
    assert "HTER" in cli(*args).out and not list(tmp_path.glob(TEMPORARY))


def test_sigterm_inside_a_finaliser_still_stops_the_command():
    class Doomed:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def command():
        Doomed()
        time.sleep(30)

    assert console.run(command) == 143


@pytest.mark.parametrize("first", [signal.SIGINT, signal.SIGTERM])
def test_a_further_sigterm_does_not_cut_the_clean_up_short(first):
    cleaned = []

    def command():
        try:
            raise KeyboardInterrupt if first == signal.SIGINT else console.Terminated
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleaned.append(True)

    assert console.run(command) == 128 + first and cleaned


def test_an_exit_with_a_message_keeps_it():
    with pytest.raises(SystemExit, match="my own check"):
        console.run(lambda: sys.exit("my own check"))


def test_a_read_only_place_gets_a_remedy(capsys):
    def command():
        raise OSError(errno.EROFS, "Read-only file system", "model/test-O")

    assert console.run(command) == 1
    assert "'model/test-O'. Write elsewhere: --run_dir" in capsys.readouterr().err


def test_only_a_damaged_stage_is_to_be_deleted(runs, tmp_path, monkeypatch):
    whole = next(runs["multi_branch"].rglob("best.pt"))
    for size in (0, 10, 5000, 200_000):
        (tmp_path / "cut.pt").write_bytes(whole.read_bytes()[:size])
        with pytest.raises(InputError, match=r"damaged\. Delete it"):
            load_tensors(tmp_path / "cut.pt")

    def fail(*_, **__):
        raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(torch, "load", fail)
    with pytest.raises(OSError, match="Stale"):
        load_tensors(whole)


def test_max_time_leaves_a_run_unfinished_and_is_no_change(cli, fit_args, runs, tmp_path):
    args = fit_args("multi_branch", tmp_path)
    assert "not finished" in cli(*args, "--trainer.max_time", "00:00:00:00", fails=True).err
    assert not [*tmp_path.rglob("best.pt"), *tmp_path.glob("result.json")]
    assert "continuing from step 2" in cli(*args, "--trainer.max_time", "00:01:00:00").err
    assert_same_results(tmp_path, runs["multi_branch"])


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_stops_training_plainly(fit_args, runs, tmp_path):
    stopped = Command(fit_args("multi_branch", tmp_path), partial(limit_files, 200_000)).wait(1)
    assert "File too large" in stopped.err and "Free some space" in stopped.err
    assert not list(tmp_path.rglob("*.*pt"))


def test_a_full_disk_stops_preparation_plainly(prepare_args):
    stopped = Command(prepare_args, partial(limit_files, 20_000)).wait(1)
    assert "Free some space" in stopped.err and "Cannot use" not in stopped.err


@pytest.mark.parametrize(
    ("error", "setting"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), "--data.batch_size"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), "--data.batch_size"),
        (RuntimeError("DataLoader worker (pid 1) is killed by signal"), "--data.num_workers"),
    ],
)
def test_out_of_memory_names_the_setting(cli, fit_args, tmp_path, monkeypatch, error, setting):
    def fail(*_):
        raise error

    monkeypatch.setattr(MultiBranch, "forward", fail)
    assert f"Lower {setting}" in cli(*fit_args("multi_branch", tmp_path), fails=True).err


def test_a_loader_workers_error_arrives_without_its_traceback(cli, fit_args, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(CacheReader, "__call__", fail)
    failed = cli(*fit_args("multi_branch", tmp_path, "--data.num_workers", 1), fails=True)
    assert "error: [Errno 5] Input/output error" in failed.err


def test_a_killed_worker_is_reported_and_leaves_no_lock_or_litter(cli, prepare_args, tmp_path):
    args = [*prepare_args, "--data.num_workers", 2]
    stopped = Command(args, partial(signal_before_writing, "*.npz", signal.SIGKILL)).wait(1)
    assert "--data.num_workers" in stopped.err and "among: casia_fasd/" in stopped.err
    assert list(tmp_path.rglob(TEMPORARY))
    assert "44 videos are ready" in cli(*args).err and not list(tmp_path.rglob(TEMPORARY))


def print_builds():
    build = Cache.build
    Cache.build = lambda *args: print(args[1].record, flush=True) or build(*args)


def test_jobs_on_one_cache_decode_each_video_once(prepare_args):
    own = [*prepare_args, "--data.num_workers", 0]
    jobs = [Command(args, print_builds) for args in (own, own, prepare_args, prepare_args)]
    built = Counter(line for job in jobs for line in job.wait().out.splitlines())
    assert len(built) == 44 and set(built.values()) == {1}
    assert all("44 videos are ready" in job.err for job in jobs)


def test_commands_on_the_same_cores_take_turns(prepare_args, tmp_path):
    with preparation.Preparation(Cache())._turn():
        job = Command(prepare_args)
        while "Waiting for another command" not in job.read(2):
            assert job.process.is_alive()
            time.sleep(0.05)
        assert not list(tmp_path.rglob("*.npz"))
    assert "44 videos are ready" in job.wait().err


def test_what_cannot_fit_is_refused_before_any_work(cli, prepare_args, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500_000))
    refused = cli(*prepare_args, fails=True).err
    assert "44 videos will take about 1.4 MB of the 0.5 MB free" in refused
    assert "$FAS_CACHE" in refused and not list(tmp_path.rglob("*.npz"))


@pytest.mark.parametrize("product", [FaceCrops(128, frames=3), Segments(128, 3, "none")])
def test_the_estimate_is_near_the_bytes_written(corpus, prepare_args, tmp_path, product):
    required = {record: [product] for record in Catalog(corpus).open("C").records[:3]}
    work = preparation.Preparation(Cache())
    estimate = needed_bytes(work.pending(required))
    work.prepare(required, workers=0)
    written = sum(file.stat().st_size for file in tmp_path.rglob("*.npz"))
    assert estimate == pytest.approx(written, rel=0.05)


def test_a_target_with_no_usable_video_gives_no_result(cli, runs, tmp_path):
    for label in ("live", "attack"):
        (tmp_path / "data" / label).mkdir(parents=True)
        (tmp_path / "data" / label / "broken.avi").write_text(label)
    options = ("--data.target", tmp_path / "data", "--run_dir", tmp_path / "run")
    error = cli("test", "--ckpt_path", runs["ensemble"] / "model.ckpt", *options, fails=True).err
    assert "broken.avi" in error and "No video of the target" in error
    assert not (tmp_path / "run" / "result.json").exists()


def test_a_video_that_became_readable_lets_the_ensemble_continue(
    cli, fit_args, tmp_path, monkeypatch
):
    monkeypatch.setenv("FAS_CACHE", str(tmp_path / "cache"))
    args, build = fit_args("ensemble", tmp_path / "run", "--data.num_workers", 0), Cache.build
    lost = []

    def flaky(self, video, products):
        lost.extend([video.record] * (not lost))
        if video.record is lost[0]:
            raise UnreadableError("the share was down")
        return build(self, video, products)

    with monkeypatch.context() as patch:
        patch.setattr(Cache, "build", flaky)
        patch.setattr(SequenceStage, "forward", lambda *_: signal.raise_signal(signal.SIGTERM))
        assert "the share was down" in cli(*args, fails=True).err
    assert "cnn-0.5: already trained" in cli(*args).err
    assert json.loads((tmp_path / "run/result.json").read_text())["unusable"] == []


def test_a_failed_embedding_costs_no_result(cli, fit_args, runs, tmp_path, monkeypatch):
    class Exhausted:
        def __getitem__(self, index):
            raise torch.OutOfMemoryError

    outputs = MultiBranch._outputs
    monkeypatch.setattr(
        MultiBranch, "_outputs", lambda *a: outputs(*a) | {"embedding": Exhausted()}
    )
    assert "no t-SNE" in cli(*fit_args("multi_branch", tmp_path)).err
    assert_same_results(tmp_path, runs["multi_branch"])


def test_embeddings_are_for_the_owner_alone(runs):
    files = list(runs["ensemble"].glob("embeddings-*.npz"))
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 2


def test_lightnings_own_handler_would_lose_a_sigterm_in_the_last_batch(corpus):
    last = LambdaCallback(on_test_end=lambda *_: signal.raise_signal(signal.SIGTERM))
    model = new_model()
    model.threshold, data = 0.0, AntiSpoofingData(target="M", root=corpus)
    new_trainer(last).test(model, data)  # The signal came, and the process lives on.
    ours = scoring_trainer({"accelerator": "cpu"}, "", last)
    assert console.run(lambda: ours.test(model, data)) == 143
