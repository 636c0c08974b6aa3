"""The rules of the parity check, on outputs that are written out here."""

import numpy as np
import pytest

import consistent_preproc as cp
from consistent_preproc.outputs.comparator import Comparator, Recorded
from consistent_preproc.outputs.controls import negative_controls
from consistent_preproc.outputs.precisions import PRECISIONS
from consistent_preproc.outputs.tasks import chosen_layout
from consistent_preproc.outputs.verdict import OutputCheck


def judged(was, now, precision="fp32", task=None, probes=0, is_partial=True, **options):
    """The model's check, the negative controls', and its remedies. The last `probes` cases are probes.

    Most rules are shown on a few cases, which only a partial check can pass.
    """
    was, now = ([one if isinstance(one, dict) else {"y": np.asarray(one)} for one in side] for side in (was, now))
    images = len(was) - probes
    layout = chosen_layout(task, None, was[0])
    comparator = Comparator(
        layout, Recorded.in_memory(was[:images]), Recorded.in_memory(was[images:]), PRECISIONS[precision], **options
    )
    check = OutputCheck("model", comparator, is_partial)
    for index, pair in enumerate(zip(was, now)):
        check.add(str(index), *pair, is_probe=index >= images)
    checks, notes = negative_controls(comparator, check.judged)
    return check.result(), *checks, *notes


def logits(cases=20, classes=50):
    return 3 * np.random.default_rng(0).normal(size=(cases, 1, classes))


def counts(check):
    return check.status, check.figures["changed"], check.figures["near_ties"]


@pytest.mark.parametrize(
    ("margin", "precision", "max_changed", "expected"),
    [
        (0.001, "fp32", None, ("passed", 0, 1)),
        (0.05, "fp32", None, ("failed", 1, 0)),
        (0.05, "fp16", None, ("passed", 0, 1)),
        (0.3, "fp16", 0.005, ("failed", 1, 0)),
        (0.3, "fp16", 0.05, ("passed", 1, 0)),
        (0.3, "int8", 0, ("passed", 0, 1)),
        (1.5, "int8", 0, ("failed", 1, 0)),
        (1.5, "int8", None, ("passed", 1, 0)),
    ],
)
def test_a_near_tie_is_counted_apart_from_a_change_which_has_a_budget(margin, precision, max_changed, expected):
    was, now = logits(), logits()
    was[7, 0, :2], now[7, 0, :2] = (12 + margin, 12), (12, 12 + margin)
    check, *_ = judged(was, now, precision, max_changed=max_changed)
    assert counts(check) == expected
    assert check.findings[0].message.startswith(f"top-1 changed from 0 (margin {margin}) to 1")


@pytest.mark.parametrize(
    ("cases", "changed", "status"),
    [
        (10, 0, "unavailable"),
        (10, 1, "unavailable"),
        (10, 3, "failed"),
        (34, 0, "unavailable"),
        (35, 0, "passed"),
        (400, 15, "passed"),
        (400, 16, "unavailable"),
        (400, 28, "unavailable"),
        (400, 29, "failed"),
        (4000, 170, "passed"),
    ],
)
def test_the_interval_decides(cases, changed, status):
    was = np.arange(cases).reshape(-1, 1) % 2
    check, *_ = judged(was, np.concatenate([1 - was[:changed], was[changed:]]), "int8", "classifier", is_partial=False)
    assert (check.status, check.is_unsure) == (status, status == "unavailable")
    assert check.figures["share_low"] <= changed / cases == check.figures["share_changed"] < check.figures["share_high"]


def test_int8_noise_does_not_hide_a_factor():
    was = logits()
    noise = 0.4 * np.random.default_rng(1).normal(size=was.shape)
    assert judged(was, was + noise, "int8")[0].status == "passed"
    assert judged(was, 0.75 * (was + noise), "int8")[0].status == "failed"


def test_classifiers_by_top_k():
    was, now = logits(), logits()
    was[0, 0, :3], now[0, 0, :3] = (12, 11.9, 11.7), (12, 11.7, 11.9)
    assert [judged(was, now, "tf32", top_k=k)[0].figures["changed"] for k in (1, 2, 3)] == [0, 1, 0]


def test_one_class_of_a_thousand_that_is_lost_and_never_predicted():
    was = logits(classes=1000)
    now = was.copy()
    now[..., 5] = was[..., 5].mean()
    check, *_ = judged(was, now, "int8")
    assert counts(check) == ("failed", 0, 0) and "channel 5 of y stays at" in check.findings[0].message


def test_the_budget_is_no_licence_to_lose_a_rare_class():
    was = np.arange(200).reshape(-1, 1) % 50
    check, *_ = judged(was, np.where(was == 9, 8, was), "int8", "classifier")
    assert counts(check) == ("failed", 4, 0) and "class 9 is never predicted now" in check.summary


def test_probes_are_apart_but_a_nan_or_a_gross_fault_on_them_fails():
    was = logits()
    noise = np.random.default_rng(1).normal(size=was[10:].shape)
    for change, status in [(2 * noise, "passed"), (5 * noise, "failed"), (np.where(noise > 3, np.nan, 0), "failed")]:
        check, *_ = judged(was, [*was[:10], *was[10:] + change], "int8", probes=10)
        assert (check.status, check.figures["predictions"], check.figures["probes"]) == (status, 10, 10)
        assert check.figures["changed"] == 0 and (check.figures["changed_on_probes"] > 0 or np.isnan(change).any())


@pytest.mark.parametrize(
    "form",
    [
        lambda logit: logit[None, None],
        lambda logit: 1 / (1 + np.exp(-logit[None])),
        lambda logit: np.dstack([logit, -logit])[None],
        lambda logit: 3 + (logit[None] > 0),
    ],
    ids=["logit", "sigmoid", "channels last", "argmax"],
)
def test_forms_of_segmenter(form):
    maps = np.linspace(-5, 5, 200).reshape(10, 20)
    check, *_ = judged([form(maps)], [form(maps + 1)], task="segmenter")
    assert "20 of 200 pixel labels changed" in check.summary


def boxes(task, *found):
    """One row for each (x, class, score)."""
    centered = np.array([[x, 50, 20, 20] for x, _, _ in found], float).reshape(-1, 4)
    scores = np.array([np.eye(2)[label] * score for _, label, score in found]).reshape(-1, 2)
    if task == "detector":
        corners = np.hstack([centered[:, :2] - 10, centered[:, :2] + 10])
        return {"boxes": corners[None], "scores": scores.max(1)[None], "labels": scores.argmax(1)[None]}
    head = np.hstack([centered, *([np.ones((len(found), 1))] if task == "yolov5" else []), scores])
    return {"y": (head if task == "yolov5" else head.T)[None]}


@pytest.mark.parametrize("task", ["detector", "yolov5", "ultralytics"])
@pytest.mark.parametrize(
    ("second", "changed", "near_ties"),
    [((71, 1, 0.42), 0, 0), ((70, 1, 0.39), 0, 1), ((70, 1, 0.36), 1, 0), ((76, 1, 0.41), 1, 0), ((70, 0, 0.41), 1, 0)],
)
def test_boxes_as_the_application_sees_them(task, second, changed, near_ties):
    was, now = (boxes(task, (20, 0, 0.9), box, (120, 0, 0.01)) for box in ((70, 1, 0.41), second))
    check, *_ = judged([was], [now], "fp16", task, score_threshold=0.4)
    assert (*counts(check)[1:], check.figures["predictions"]) == (changed, near_ties, 2)


def test_the_second_class_of_a_sigmoid_detrs_query_is_a_prediction_too():
    places = np.full((1, 2, 4), 0.5)
    was, now = ({"logits": np.array([[[3, second], [-9, -9]]]), "boxes": places} for second in (2.0, -2.0))
    check, *_ = judged([was], [now], "int8", "detr-sigmoid")
    assert (*counts(check), check.figures["predictions"]) == ("failed", 1, 0, 2)


def test_nms_comes_before_the_matching():
    was, now = (boxes("ultralytics", (20, 0, one), (21, 0, other)) for one, other in ((0.9, 0.89), (0.89, 0.9)))
    check, *_ = judged([was], [now], "fp16", "ultralytics")
    assert (*counts(check)[1:], check.figures["predictions"]) == (0, 0, 1)


@pytest.mark.parametrize(
    ("rows", "status", "largest"),
    [
        ([(40, 0, 0.3), (20, 0, 0.9), (80, 0, 0.05)], "passed", 0),
        ([(20, 0, 0.9), (40, 0, 0.3)], "passed", 0),  # the faintest, which the model's own threshold may drop
        ([(20, 0, 0.9), (80, 0, 0.05)], "failed", 0.25),
        ([(20, 0, 0.9), (200, 0, 0.3), (80, 0, 0.05)], "failed", 0.25),
        ([(20, 0, 0.9), (40, 1, 0.3), (80, 0, 0.05)], "failed", 0.25),
        ([], "failed", 0.85),
    ],
)
def test_no_row_of_a_list_is_left_out(rows, status, largest):
    was, empty = boxes("detector", (20, 0, 0.9), (40, 0, 0.3), (80, 0, 0.05)), boxes("detector")
    check, *_ = judged([was, empty], [boxes("detector", *rows), empty])
    assert (check.status, round(check.figures["largest_error"], 9)) == (status, largest)


def test_the_last_place_of_a_full_list_may_go_to_another_box_only_in_a_tie():
    for before_last, status in [(0.1, "passed"), (0.2, "failed")]:
        was, now = (boxes("detector", (20, 0, 0.9), (40, 0, before_last), (x, 0, 0.1)) for x in (80, 200))
        assert judged([was], [now])[0].status == status


def test_a_list_is_still_one_where_a_case_has_boxes_and_no_scores():
    rows = np.array([[[10 * row, 0, 10 * row + 9, 9, 0.9 - 0.01 * row, row % 2] for row in range(8)]])
    was = [rows, rows * [1, 1, 1, 1, 0, 1]]
    check, *_ = judged(was, [case[:, ::-1] for case in was], task="ultralytics")
    assert (check.status, check.figures["predictions"]) == ("passed", 8)
    assert len(cp.detections(was[1], task="ultralytics").scores) == 0


def test_rows_with_almost_the_same_box_are_told_apart_by_their_scores():
    was, now = (boxes("detector", (one, 0, 0.9), (other, 0, 0.01)) for one, other in ((20, 20.05), (20.05, 20)))
    assert judged([was], [now], "fp16")[0].status == "passed"


def test_an_embedding_keeps_its_direction_and_its_neighbours():
    was = logits(classes=200)
    was[1], was[2] = was[0] + 0.6 * was[1], was[0] + 1.2 * was[2]
    now = was.copy()
    now[0] += 0.25 * (was[2] - was[1])
    check, *_ = judged(was, now, "int8", "embedding", max_changed=0)
    assert counts(check) == ("failed", 1, 0) and "nearest neighbour changed" in check.findings[0].message
    now[0] = was[0] + 0.6 * was[5]
    assert "its cosine with the recorded one is 0.8" in judged(was, now, "int8", "embedding")[0].findings[0].message


@pytest.mark.parametrize("shape", [(1, 5), (1, 5, 4, 4), (1, 5, 9), (1, 9, 5)])
def test_coordinates_beside_a_score_are_not_taken_for_classes(shape):
    units = np.array([640, 640, 640, 640, 1]).reshape([5 if side == 5 else 1 for side in shape])
    was = np.random.default_rng(0).random((10, *shape)) * units
    check, *_ = judged(was, was * np.where(units == 1, 0.5, 1), "int8")
    assert check.status == "failed" and "channel 4 of y" in check.findings[0].message


@pytest.mark.parametrize("shape", [(1, 5), (1, 5, 4, 4)])
@pytest.mark.parametrize("factor", [0, -1])
def test_nor_are_coordinates_beside_a_logit(shape, factor):
    units = np.array([200, 200, 200, 200, 2]).reshape([5 if side == 5 else 1 for side in shape])
    was = np.random.default_rng(0).normal(size=(10, *shape)) * units
    assert judged(was, was * np.where(units == 2, factor, 1), "int8")[0].status == "failed"


def test_an_output_beside_an_embedding_has_scales_of_its_own():
    points = np.random.default_rng(0).random((20, 1, 3)) * [640, 640, 1]
    was, now = ([{"embedding": a, "point": b} for a, b in zip(logits(), side)] for side in (points, points * [1, 1, 0]))
    assert "channel 2 of point" in judged(was, now, "int8")[0].findings[0].message


def test_landmarks_in_a_yolov5_head_are_no_classes():
    was = np.random.default_rng(0).random((10, 1, 30, 8)) * [640, 640, 90, 90, 1, 640, 640, 1]
    check, *_ = judged(was, was * (np.arange(8) != 7), "int8", "yolov5")
    assert check.status == "failed" and check.figures["changed"] == check.figures["predictions"] > 0


@pytest.mark.parametrize("task", ["classifier", "values"])
def test_a_factor_on_all_values_gets_less_room_than_noise(task):
    noise = 0.6 * np.random.default_rng(1).normal(size=logits().shape)
    assert judged(logits(), logits() + noise, "int8", max_changed=1)[0].status == "passed"
    check, *_ = judged(logits(), 0.8 * logits(), "int8", task)
    assert check.status == "failed" and "is scaled by 0.8" in check.findings[0].message


def test_near_ties_at_the_threshold_must_go_both_ways():
    def run(first, second):
        scores = np.linspace(0.3, 1, 20)
        return [boxes("ultralytics", (20, 0, first), (70, 0, second), (120, 1, score), (170, 0, 0)) for score in scores]

    assert counts(judged(run(0.26, 0.24), run(0.24, 0.26), "int8", "ultralytics")[0]) == ("passed", 0, 20)
    check, *_ = judged(run(0.26, 0.24), run(0.24, 0.24), "int8", "ultralytics")
    assert counts(check) == ("failed", 0, 20) and "since they go one way" in check.summary


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_a_class_of_small_defects_may_lose_one_but_not_all(dtype):
    sound = np.random.default_rng(0).integers(0, 2, (10, 1, 30, 30)).astype(dtype)
    for defects, status in [(1, "passed"), (3, "failed")]:
        was = sound.copy()
        was[:defects, 0, 0, :2] = 2
        assert judged(was, sound, "fp16", "segmenter")[0].status == status


@pytest.mark.parametrize(
    "case",
    [
        lambda random, count: {"boxes": random.random((1, 9, 4)), "scores": random.random((1, 9, 3))},
        lambda random, count: {"points": 99 * random.random((count, 2))},
    ],
    ids=["scores for each class", "a number of points"],
)
def test_a_guess_that_the_outputs_do_not_bear_out_is_an_unknown_layout(case):
    was = [case(np.random.default_rng(count), count) for count in (1, 0, 3)]
    check, *_ = judged(was, was)
    assert check.status == "passed" and "changed" not in check.summary


def test_features_that_a_relu_mostly_cuts_off_pass_with_their_noise():
    before = logits(classes=200) - np.linspace(0, 12, 200)
    was, now = (np.maximum(side, 0) for side in (before, before + 0.01))
    assert judged(was, now, "fp16", "values")[0].status == "passed"


ALIKE = np.concatenate([logits()[:1] + 0.001 * logits()[:10], logits()[10:]])
FAINT = [boxes("ultralytics", (20 + 9 * index, 0, 0.02 * index), (99, 1, 0.01)) for index in range(10)]


@pytest.mark.parametrize(
    ("was", "options", "reason", "remedy"),
    [
        (logits(), {"probes": 20}, "only your own images are judged, and there are none of the 10", "--images"),
        (logits(), {"probes": 11}, "there are 9 of the 10 that it takes", "--images"),
        (ALIKE, {"probes": 10}, "with another case's values in y would pass", "as varied as"),
        (1000 + logits() / 9, {}, "with a constant in y would pass", "--images"),
        (1e-9 * logits(), {}, "with zeros in y would pass", "--images"),
        (logits()[[0] * 10], {}, "the same on every case", "weights were loaded"),
        (FAINT, {"task": "ultralytics"}, "no box has a score over 0.25", "--score-threshold"),
        (logits().reshape(20, 1, 5, 10), {"task": "classifier"}, "the layout of y is not known", "--task"),
        (logits().reshape(20, 1, 5, 10), {"task": "ultralytics"}, "the layout of y is not known", "--task"),
        (FAINT, {}, "the layout of y is not known", "--task"),
    ],
    ids=range(10),
)
def test_a_check_that_could_not_have_failed_is_no_pass(was, options, reason, remedy):
    check, spoiled, *remedies = judged(was, was, "int8", **options)
    assert (check.status, spoiled.status, spoiled.is_unsure) == ("passed", "unavailable", True)
    assert reason in spoiled.summary and remedy in " ".join(remedies)


def test_nor_is_it_at_fp32():
    check, spoiled, _ = judged(FAINT, FAINT, task="ultralytics")
    assert (check.status, spoiled.status, spoiled.is_unsure) == ("passed", "unavailable", True)
    assert spoiled.summary.startswith("no box has a score over 0.25")
    checks = judged(FAINT, FAINT, task="ultralytics", score_threshold=0.1)
    assert [check.status for check in checks] == ["passed"] * 2


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_reduced_precision_takes_ten_images(precision):
    with_nine, with_ten = (judged(logits(), logits(), precision, probes=probes)[1].status for probes in (11, 10))
    assert (with_nine, with_ten) == ("passed" if precision == "fp32" else "unavailable", "passed")


def test_images_that_are_too_much_alike_do_not_convict_a_sound_model():
    check, *_ = judged(ALIKE, ALIKE + 0.1 * np.random.default_rng(1).normal(size=ALIKE.shape), "int8", probes=10)
    assert (check.status, check.is_unsure) == ("unavailable", True) and "too much alike" in check.summary
