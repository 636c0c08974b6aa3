"""audit, its labels, and the HTML page of every check."""

import html.parser
import json
import shutil
import sys
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from conversions import EXACT_INT8, EXACT_INT8_FLAG, computing_in, converted, planted
from helpers import GOLDEN, ROOT, assert_identical, image, python
from PIL import Image
from scipy import stats

import consistent_preproc as cp
from consistent_preproc.backends.reference import run_stage
from consistent_preproc.checks.audit.result import Share
from consistent_preproc.inputs import to_frame
from consistent_preproc.mistakes import Source
from consistent_preproc.mistakes.libraries import usual_ports

sys.path.append(str(ROOT / "scripts"))
from make_golden import colored_disc

pytestmark = pytest.mark.usefixtures("without_4k_probes")

BUNDLE = GOLDEN / "tiny-classifier"
MODEL = BUNDLE / "model.onnx"
CLASSES = ("0 red", "1 gr\u00fcn", "2 blue")
NAMES = [f"{CLASSES[index % 3]}/disc {index // 3}.png" for index in range(20)]
DEPLOY = (
    f"import consistent_preproc as cp\npre = cp.load({str(BUNDLE)!r})\nbgr = lambda p: pre(cp.decode(p), format='bgr')"
)


@pytest.fixture
def discs(tmp_path):
    """Seven red, seven green and six blue, in class folders. The model gets them all right."""
    random = np.random.default_rng(1)
    for index, name in enumerate(NAMES):
        (tmp_path / "discs" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(colored_disc(index % 3, random)).save(tmp_path / "discs" / name)
    (tmp_path / "audited.py").write_text(DEPLOY)
    return tmp_path / "discs"


def test_a_candidate(discs, pre):
    result = cp.audit(pre, discs, MODEL, candidate=lambda path: pre(cp.decode(path), format="bgr"))
    (outcome,) = result.outcomes
    assert (result.exit_status, result.accuracy.count, outcome.accuracy.count) == (1, 20, 7)
    assert (outcome.changed.count, outcome.confident_changed.count, outcome.accuracy_change.count) == (13, 13, -13)
    assert {change.case for change in outcome.changes} == {name for name in NAMES if name[0] != "1"}
    ours = pre.batch([discs / name for name in NAMES])
    theirs = pre.batch([cp.decode(discs / name) for name in NAMES], format="bgr")
    assert outcome.tensors.differing == np.count_nonzero(ours != theirs)

    assert cp.audit(pre, discs, MODEL, candidate=pre).ok
    assert cp.audit(pre, discs, MODEL, candidate=lambda path: 1 / 0).exit_status == 4
    assert cp.audit(pre, discs, MODEL, candidate=lambda path: pre(path).T).exit_status == 1


def test_the_usual_ports_use_the_real_libraries(pre):
    pixels = image(50, 77)
    source = Source(to_frame(pixels, pre.spec.decode, "rgb"))
    tensors = {name: port(source) for name, port in usual_ports(pre, run_stage, False, False).items()}
    normalized = pre.with_spec(pre.spec.replace(steps=[]))
    own = np.asarray(Image.fromarray(pixels).resize((55, 36), Image.BILINEAR))
    for name, expected in {
        "cv2.resize INTER_CUBIC": cv2.resize(pixels, (55, 36), interpolation=cv2.INTER_CUBIC)[2:34, 12:44],
        "Pillow BILINEAR": own[2:34, 12:44],
        "crop offset floored": own[2:34, 11:43],
        "crop 1 px right": own[2:34, 13:45],
        "crop 1 px up": own[1:33, 12:44],
    }.items():
        assert_identical(tensors[name], normalized(expected, format="rgb"), name)


def test_unreadable_files_are_listed_and_the_rest_is_done(discs, cli):
    assert "BGR left unswapped changes most, 13 predictions" in cli("audit", BUNDLE, discs, "--model", MODEL)
    (discs / CLASSES[0] / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    printed = cli("audit", BUNDLE, discs, "--model", MODEL, status=4)
    assert "Unreadable: 0 red/cut.jpg" in printed and "13/20" in printed and "INCOMPLETE" in printed
    assert "INCOMPLETE" in cli("audit", BUNDLE, discs, "--model", MODEL, "--candidate", "audited:pre", status=4)
    assert "no image can be read" in cli("audit", BUNDLE, discs / CLASSES[0] / "cut.jpg", "--model", MODEL, status=2)


@pytest.mark.slow
def test_memory_is_flat(discs, pre, tmp_path):
    peaks = []
    for count in (10, 100, 1000):
        for index in range(count):
            shutil.copy(discs / NAMES[0], discs / f"{index}.png")
        tracemalloc.start()
        cp.audit(pre, discs, MODEL, candidate=lambda path: pre(cp.decode(path), format="bgr"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 900 * 1500  # each file's name and path; its tensor alone has 12,288 bytes


@pytest.mark.parametrize(("count", "total"), [(0, 10), (3, 20), (52, 300), (7, 7)])
def test_intervals(count, total):
    share = Share.of(count, total)
    assert (share.low, share.high) == pytest.approx(stats.binomtest(count, total).proportion_ci(method="wilson"))


def test_the_interval_of_a_change_covers_the_truth():
    draws = np.random.default_rng(0).multinomial(200, [0.02, 0.06, 0.92], 2000)
    shares = [Share.of_change(gained, lost, 200) for gained, lost, _ in draws]
    assert 0.94 < np.mean([share.low < -0.04 < share.high for share in shares]) < 0.975


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "against"), [(3, True), pytest.param(2, False, marks=pytest.mark.thorough)])
def test_the_same_result_for_any_number_of_ranks(ranks, against, discs, cli):
    options = ["--against", converted(MODEL, "half.onnx", "fp16"), "--max-changed", "0.2"] if against else []
    if not against:
        (discs / CLASSES[0] / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    arguments = "audit", BUNDLE, discs, "--model", MODEL, *options, "--json"
    cli(*arguments, "one.json", status=0 if against else 4)
    launch = "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}", "-m", "consistent_preproc"
    printed = python(*launch, *arguments, "many.json", cwd=".", status=0 if against else 1)  # torchrun's own
    assert printed.count("PASSED" if against else "INCOMPLETE") == 1
    assert without_times("many.json") == without_times("one.json")


CLEAN = "file,label\n" + "".join(f"{name},{name[0]}\n" for name in NAMES)
SPREADSHEET = CLEAN.replace("file,label", "FILE;Label\n;\n").replace(",", ";").replace("/", "\\").replace("\n", "\r\n")


@pytest.mark.parametrize(
    "content",
    [
        SPREADSHEET.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("sep=,\nMy labels,\n\n" + CLEAN.replace("\n", ".0\n").replace("label.0", "label")).encode(),
        CLEAN.partition("\n")[2].encode(),
        CLEAN.replace(".png", "").replace("\u00fc", "u\u0308").encode(),
        CLEAN.replace("\n", "\nC:\\data\\discs\\")[:-14].upper().encode(),
        ("n,Class Name,Image Path\n" + "".join(f'1,"{name.split("/")[0]}",./{name}\n' for name in NAMES)).encode(),
    ],
    ids=range(7),
)
def test_labels_as_a_spreadsheet_saves_them(content, discs, cli):
    results = []
    for saved in (CLEAN.encode(), content):
        Path("labels.csv").write_bytes(saved)
        options = "--labels", "labels.csv", "--candidate", "audited:bgr", "--json", "result.json"
        cli("audit", BUNDLE, discs, "--model", MODEL, *options, status=1)
        results.append({**without_times("result.json"), "notes": None})
    assert results[0] == results[1] and results[0]["accuracy"]["count"] == 20


def test_labels_from_1(discs, pre, cli):
    Path("labels.csv").write_text("".join(f"{name},{int(name[0]) + 1}\n" for name in NAMES), "utf-8")
    result = cp.audit(pre, discs, MODEL, labels="labels.csv", candidate=lambda path: pre(cp.decode(path), format="bgr"))
    assert (result.accuracy.count, result.outcomes[0].accuracy.count) == (20, 7) and "from 1" in result.notes[0]

    blue = "audit", BUNDLE, discs / CLASSES[2], "--model", MODEL, "--labels", "blue.csv", "--candidate", "audited:pre"
    Path("blue.csv").write_text("disc 0.png,3")
    assert "--first-label 1" in cli(*blue, status=2)
    assert "100.0%" in cli(*blue, "--first-label", 1)


def test_folders_in_another_order_than_the_models_give_no_accuracy(discs, pre, tmp_path):
    for name in CLASSES:
        (discs / name).rename(discs / name[2:])
    result = cp.audit(pre, discs, MODEL, candidate=pre)
    assert (
        result.accuracy is None and "blue is class 0, but the model mostly gives its images class 2" in result.notes[0]
    )
    with pytest.raises(cp.InputError, match="give --classes"):
        cp.audit(pre, discs, MODEL, candidate=pre, labels="folders")
    (tmp_path / "classes.txt").write_text("\n".join(CLASSES), "utf-8")
    assert cp.audit(pre, discs, MODEL, candidate=pre, classes=tmp_path / "classes.txt").accuracy.count == 20


def test_an_audit_that_left_out_its_point_is_no_pass(discs, pre, tmp_path):
    assert cp.audit(pre, discs, MODEL, against=MODEL).exit_status == 4
    with pytest.raises(cp.BundleError, match="another spec"):
        cp.audit(pre.with_spec(pre.spec.replace(normalize={"formula": "none"})), discs, MODEL)

    port = onnx.helper.make_tensor_value_info
    shapes = {"input": [1, 3, 32, 32], "output": [1, 32, 32]}
    node = onnx.helper.make_node("ReduceMean", ["input"], ["output"], axes=[1], keepdims=0)
    graph = onnx.helper.make_graph(
        [node], "g", *([port(name, onnx.TensorProto.FLOAT, shapes[name])] for name in shapes)
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, tmp_path / "values.onnx")
    result = cp.audit(pre, discs / NAMES[0], tmp_path / "values.onnx")
    assert result.exit_status == 4 and "--task" in result.checks[0].summary
    assert cp.audit(pre, discs / NAMES[0], tmp_path / "values.onnx", task="values")


def test_one_model_against_another(discs, pre, cli):
    converted(MODEL, "sound.onnx", "int8", [pre(discs / name) for name in NAMES])
    planted("sound.onnx", "broken.onnx", "output", order=[0, 2, 1])
    audit = "audit", BUNDLE, discs, "--model", MODEL, "--html", "page.html", EXACT_INT8_FLAG, "--against"
    assert "between 0.0% and 16.1%" in cli(*audit, "sound.onnx", status=4)
    assert "PASSED at int8 on 20 images" in cli(*audit, "sound.onnx", "--max-changed=0.1")
    assert "img" in Page("page.html").tags
    assert "See --precision int8" in cli(*audit, "sound.onnx", "--precision=fp32", status=1)

    printed = cli(*audit, "broken.onnx", "--precision", "int8", status=1)
    assert "13 of 20 top-1 predictions changed (65.0%, between 43.3% and 81.9%)" in printed and "-65.0% [" in printed
    assert Page("page.html").tags.count("img") >= 12
    broken = {"against": "broken.onnx", "precision": "int8", "runtime_options": EXACT_INT8}
    result = cp.audit(pre, discs, MODEL, **broken)
    (outcome,) = result.outcomes
    assert not result and outcome.changed.count == outcome.confident_changed.count == 13
    assert (result.accuracy.count, outcome.accuracy.count) == (20, 7)
    unlabelled = cp.audit(pre, discs / CLASSES[2], MODEL, **broken)
    assert (unlabelled.exit_status, unlabelled.accuracy, unlabelled.outcomes[0].changed.count) == (1, None, 6)

    assert "not both" in cli(*audit, "sound.onnx", "--candidate", "audited:pre", status=2)
    assert "--against" in cli(*audit[:-1], "--precision", "int8", status=2)
    assert "INCONCLUSIVE" in cli(*audit[:2], discs / NAMES[0], *audit[3:], MODEL, "--precision", "int8", status=4)
    (discs / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    assert "INCOMPLETE" in cli(*audit, "sound.onnx", "--precision", "int8", status=4)


def test_a_reduced_precision_takes_ten_images(discs, pre, tmp_path):
    half = {"against": converted(MODEL, tmp_path / "half.onnx", "fp16"), "max_changed": 0.2, "format": "rgb"}
    images = [cp.decode(discs / name) for name in NAMES]
    with_nine, with_ten = (cp.audit(pre, images[:count], MODEL, **half) for count in (9, 10))
    assert (with_nine.exit_status, with_ten.exit_status) == (4, 0)
    assert "there are 9 of the 10 that it takes" in with_nine.checks[-1].summary


def test_near_ties_that_all_go_the_wrong_way_fail_by_accuracy(discs, pre, tmp_path):
    """Red is never ahead by more than noise, so the second model loses every red disc in a near tie."""
    first = planted(MODEL, tmp_path / "a.onnx", "output", order=[0, 0, 2], offset=[0.01, 0, 0])
    second = planted(MODEL, tmp_path / "b.onnx", "output", order=[0, 0, 2], offset=[0, 0.01, 0])
    (tmp_path / "labels.csv").write_text("".join(f"{name},0\n" for name in NAMES if name[0] == "0"))
    with computing_in("fp16"):
        result = cp.audit(pre, discs, first, against=second, max_changed=0.1, labels=tmp_path / "labels.csv")
    assert (result.outcomes[0].changed.count, result.outcomes[0].accuracy_change.count) == (0, -7)
    assert [(check.name, check.status) for check in result.checks] == [("model", "passed"), ("accuracy", "failed")]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(Path(path).read_text("utf-8").partition("<body>")[2])

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name not in ("class", "alt")]

    def handle_data(self, data):
        self.texts += [data] if data.strip() else []


def test_every_check_writes_one_self_contained_page(discs, cli, bundle):
    name = "<img src=x onerror=alert(1)>&amp;.png"
    shutil.copy(discs / NAMES[0], discs / name)
    for verdict, status, arguments in [
        ("MISMATCH: the tensors", 1, ["audit", BUNDLE, discs, "--model", MODEL, "--candidate", "audited:bgr"]),
        ("MISMATCH: the first stage that differs is color", 1, ["verify-golden", BUNDLE, "--candidate=audited:bgr"]),
        ("DIFFERS in color", 1, ["diagnose", "audited:bgr", "--expected", BUNDLE]),
        ("PASSED", 0, ["check-parity", BUNDLE]),
        ("54 of 54 bundles passed", 0, ["verify-golden"]),
        ("ERROR", 2, ["verify-golden", "<b>absent"]),
    ]:
        cli(*arguments, "--html", "page.html", status=status)
        page = Page("page.html")
        assert page.tags[0] == "h1" and page.texts[0].startswith(verdict)
        assert all(link.startswith("data:image/") for link in page.links) and "script" not in page.tags
        assert (name in page.texts) == (arguments[0] == "audit")
        assert ({"expected", "actual"} < set(page.texts)) == (status == 1)
        assert ("Predictions that changed:" in page.texts) == (status == 1 and arguments[0] != "diagnose")


def test_nan_counts_as_a_changed_and_wrong_prediction(discs, pre):
    result = cp.audit(
        pre,
        discs,
        MODEL,
        candidate=lambda path: pre(path).astype("f2") * (np.inf if "red" in Path(path).parent.name else 1),
    )
    assert (result.outcomes[0].changed.count, result.outcomes[0].accuracy.count) == (7, 13)


def test_a_result_never_replaces_an_input(discs, bundle, cli):
    Path("labels.csv").write_text(CLEAN)
    audit = "audit", bundle, discs, "--model", MODEL, "--candidate", "audited:pre", "--labels"
    assert "is an input" in cli(*audit, "labels.csv", "--json", "labels.csv", status=2)
    assert "is an input" in cli("verify-golden", bundle, "--json", bundle / "spec.json", status=2)
    assert "is a folder" in cli("verify-golden", "--json", bundle, status=2)
    assert "not that of the images" in cli(*audit, bundle, status=2)
    assert "inside the bundle" in cli(*audit, discs, "--json", bundle / "result.json", status=2)
    for _ in range(2):
        cli(*audit, discs, "--json", "result.json", "--html", discs / "page.html")


def without_times(path):
    result = json.loads(Path(path).read_text())
    return {**result, "run": None, "models": [{**model, "median_ms": None} for model in result["models"]]}
