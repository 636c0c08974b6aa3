"""A preset never picks one of two usual answers."""

import pytest

import consistent_preproc as cp

ANSWERS = {
    "ultralytics": {"auto": False},
    "yolov5-val": {"rounding": "floor", "batch_shape": None},
    "detectron2": {"size_divisibility": 32},
    "keras": {"mode": "none", "loader": "load_img"},
    "insightface": {"opencv": 4, "mean": 0, "std": 1},
    "paddleocr-det": {"limit_type": "min", "size": 64, "normalize": "paddlex"},
}


@pytest.mark.parametrize(("name", "left_out"), [(name, option) for name in ANSWERS for option in ANSWERS[name]])
def test_an_option_with_two_usual_answers_is_required(name, left_out):
    others = {option: value for option, value in ANSWERS[name].items() if option != left_out}
    with pytest.raises(cp.InputError, match=rf"needs [\w ]*{left_out}.*{left_out}=.*{left_out}="):
        cp.preset(name, **others)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ANSWERS)
def test_init_takes_the_words_of_the_error(name, cli):
    assert "--set KEY=VALUE" in " ".join(cli("init", "--preset", name, status=2).split())
    cli("init", "--preset", name, *(f"--set={option}={value}" for option, value in ANSWERS[name].items()))
    assert cp.load("preproc.json") == cp.preset(name, **ANSWERS[name])


def test_a_pair_is_written_as_in_python(cli):
    cli("init", "--preset", "yolov5-val", "--set", "rounding=floor", "--set", "batch_shape=(512,672)")
    assert cp.load("preproc.json").output_shape == (3, 512, 672)


def test_only_a_stretch_makes_the_letterbox_needless():
    assert cp.preset("ultralytics", stretch=True).spec.steps[0].to.rule == "exact"
    with pytest.raises(cp.InputError, match="needs auto"):
        cp.preset("ultralytics", stretch=False)
