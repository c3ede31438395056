import numpy as np
import pytest
from scipy.special import ndtr

from lightning_fas.evaluation.intervals import difference_intervals, intervals
from lightning_fas.evaluation.score_files import ScoreFile

TRIALS = 400


def simulate(chance, subjects, separations):
    """Unit-variance scores, half of it from the subject: 4 live and 8 attack videos each."""
    live = np.tile([True] * 4 + [False] * 8, subjects)
    subject = np.repeat(np.arange(subjects), 12)
    own = chance.normal(size=(subjects, 2))[subject, live.astype(int)]
    files = []
    for separation in separations:
        values = (own + chance.normal(size=len(live))) / 2**0.5 + separation * (2 * live - 1)
        rows = zip(subject.astype(str), live.tolist(), values.tolist(), strict=True)
        files.append(
            ScoreFile([{"claimed_id": s, "is_bonafide": b, "score": v} for s, b, v in rows])
        )
    return files


@pytest.mark.parametrize(("subjects", "separation"), [(10, 1.0), (20, 1.6), (50, 1.0)])
def test_intervals_cover_the_truth_about_95_times_in_100(subjects, separation):
    chance, error = np.random.default_rng(subjects), ndtr(-separation)
    truth = dict.fromkeys(["hter", "apcer", "bpcer", "acer", "target_eer"], error)
    truth["auc"] = ndtr(2**0.5 * separation)
    found = [intervals([(simulate(chance, subjects, [separation])[0], 0)]) for _ in range(TRIALS)]
    coverage = {m: np.mean([b[m][0] <= v <= b[m][1] for b in found]) for m, v in truth.items()}
    assert min(coverage.values()) >= 0.9, coverage
    assert 0.925 <= np.mean(list(coverage.values())) <= 0.975, coverage


def test_intervals_cover_the_truth_when_videos_have_no_score():
    chance, error, kept = np.random.default_rng(0), ndtr(-1.0), 0.7
    apcer, bpcer = kept * error, 1 - kept + kept * error
    truth = dict.fromkeys(["hter", "acer", "target_eer"], (apcer + bpcer) / 2)
    truth |= {"apcer": apcer, "bpcer": bpcer, "auc": kept * (1 - kept + kept * ndtr(2**0.5))}
    found = []
    for _ in range(TRIALS // 2):
        [file] = simulate(chance, 20, [1.0])
        rows = [row if chance.random() < kept else row | {"score": np.nan} for row in file.rows]
        found.append(intervals([(ScoreFile(rows), 0)]))
    coverage = {m: np.mean([b[m][0] <= v <= b[m][1] for b in found]) for m, v in truth.items()}
    assert min(coverage.values()) >= 0.9, coverage
    assert np.mean([b["hter"][1] - b["hter"][0] for b in found]) < 0.2


def test_paired_intervals_cover_the_true_difference():
    chance, truth = np.random.default_rng(0), ndtr(-1.0) - ndtr(-1.3)
    pairs = (simulate(chance, 20, [1.0, 1.3]) for _ in range(TRIALS // 2))
    found = [difference_intervals([(a, 0)], [(b, 0)])["hter"] for a, b in pairs]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in found]) <= 0.985


def test_no_errors_still_leave_doubt_and_nine_subjects_give_no_interval():
    chance = np.random.default_rng(0)
    low, high = intervals([(simulate(chance, 10, [9])[0], 0)])["hter"]
    assert low == pytest.approx(0) and high > 0.1
    assert intervals([(simulate(chance, 9, [1])[0], 0)]) == {}
