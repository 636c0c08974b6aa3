"""The files that users type: labels, class names and boxes, and which class a label stands for."""

import collections
import json
import tracemalloc

import pytest

import consistent_preproc as cp
from consistent_preproc.checks.audit.label_files import read_class_names
from consistent_preproc.checks.audit.labels import chosen_numbering, read_labels
from consistent_preproc.checks.stages.application import read_boxes


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="table.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def classes_of(*arguments):
    """Each image's class, by the first way to read the labels."""
    labels = read_labels(*arguments)
    return {image: labels.numberings[0].classes[label] for image, label in labels.by_image.items()}


LAYOUTS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "sep": lambda text: "sep=|\n" + text.replace(",", "|"),
    "a title": lambda text: "Run 3, second try\n\n" + text,
    "padded by a spreadsheet": lambda text: "Results,,\n,,\n" + text.replace("\n", ",,\r\n"),
    "quoted": lambda text: '"' + text.replace(",", '", "').replace("\n", '"\r"')[:-1],
    "no header": lambda text: text.partition("\n")[2],
    "a title and no header": lambda text: "Results\n" + text.partition("\n")[2],
    "two files joined": lambda text: text.replace("\n", "\n" + text.partition("\n")[0] + "\n", 2),
    "columns reversed": lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_labels_and_boxes_read_alike_however_they_were_saved(layout, saved):
    labels = saved(LAYOUTS[layout]("file,label\na.png,0\nb.png,2\n"))
    assert classes_of(labels, ["a.png", "b.png"], 3, None) == {"a.png": 0, "b.png": 2}
    boxes = saved(LAYOUTS[layout]("x1,y1,x2,y2,label\n1.5,2,3e1,40.25,0\n5,6,7,8,2\n"))
    assert read_boxes(boxes).tolist() == [[1.5, 2, 30, 40.25, 0], [5, 6, 7, 8, 2]]


@pytest.mark.parametrize("label", ["12", "012", "12.0", "12,00", "1.200000000000000000e+01"])
def test_a_class_number_as_programs_write_it(label, saved):
    assert classes_of(saved(f"a.png;{label}"), ["a.png"], 20, None) == {"a.png": 12}


def test_boxes_with_decimal_commas_a_score_or_no_row(saved):
    assert read_boxes(saved("1,5;2,25;300,125;4;1")).tolist() == [[1.5, 2.25, 300.125, 4, 1]]
    assert read_boxes(saved("Class,score,xmin,ymin,xmax,ymax\n7,0.9,1,2,3,4")).tolist() == [[1, 2, 3, 4, 7]]
    assert read_boxes(saved("")).shape == read_boxes(saved("Frame 3\nx1,y1,x2,y2,label")).shape == (0, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,w,h,label\n1,2,3,4,0", "line 1 is not the five numbers"),
        ("1,2,3\n1,2,3,4,0", "line 1 is not"),
        ("1,2,3,4,0\n\n1,2,3,4,cat", "line 3 is not"),
        ("1,2,3,4,0.9,0", "line 1 is not"),
        ("x1,y1,x2,y2,label\n1,5,2,5,3,5,4,5,0", "line 2 is not"),
        ("Segmentation fault", "line 1 is not"),
        ("5;6;1,234;800;0", "1,234 could be 1.234 or 1234"),
    ],
)
def test_bad_boxes(text, message, saved):
    with pytest.raises(cp.InputError, match=message):
        read_boxes(saved(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\na/x.png,4", "line 2: the label 4 is outside the model's classes, 0 to 2"),
        ("file,label\na/x.png,0\nb/x.png,3", "line 3: the label 3 is outside"),
        ("file,label\na/x.png,cat", "line 2: the label 'cat' is no class of the model; give .* --classes"),
        ("file,label\na/x.png,1\na/x.png,2", "line 3: a/x.png has another label"),
        ("file,label\na/x.png,1,2", "line 2: has 3 cells"),
        ('file,label\na/x.png,"1\nb/x.png,2', "line 2: a quote is opened"),
        ("file,label\nx.png,1", "could be a/x.png or b/x.png"),
        ("file,label\ny.png,1", "no row names one of the images"),
        ("a/x.png,1,2", "has 3 columns"),
        ("", "has 0 columns"),
        ("file,label\na/x.png,", "no row with both"),
        ("PK\x03\x04", "is a workbook"),
    ],
)
def test_bad_labels(text, message, saved):
    with pytest.raises(cp.InputError, match=message):
        read_labels(saved(text), ["a/x.png", "b/x.png"], 3, None)


def test_a_table_is_read_in_little_memory_up_to_its_limit(saved, monkeypatch):
    table = saved("a.png,1\n" + "".join(f"train/n{row % 100:08}/{row}.jpg,{row % 5}\n" for row in range(5000)))
    tracemalloc.start()
    assert classes_of(table, ["a.png"], 5, None) == {"a.png": 1}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * table.stat().st_size + 2**20  # it is read a megabyte at a time
    monkeypatch.setattr(cp.limits, "table_bytes", 1000)
    for read in (read_boxes, lambda path: read_class_names(path, 5), lambda path: read_labels(path, ["a"], 5, None)):
        with pytest.raises(cp.LimitError, match="table_bytes"):
            read(table)


def test_labels_match_names_that_an_ascii_locale_left_undecoded(saved):
    assert classes_of(saved("gr\u00fcn.png,1"), ["gr\udcc3\udcbcn.png"], 3, None) == {"gr\udcc3\udcbcn.png": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["\u00b0", "gr\u00fcn"])
def test_a_few_short_names_in_any_unicode_encoding(encoding, name, saved):
    assert read_class_names(saved(f"a\n{name}\n", encoding), 2) == [{"a"}, {name}]


def test_a_code_page_is_not_guessed(saved):
    with pytest.raises(cp.InputError, match="save it as UTF-8"):
        read_class_names(saved("a\ngr\u00fcn\n", "cp1252"), 2)


NAMES = ["dog", "fox, red", "cat"]


@pytest.mark.parametrize(
    "text",
    [
        "Dog\nfox, red\ncat\n",
        "Class names\ndog\nfox, red\ncat",
        "# exported today\ndog\nfox, red\ncat",
        "Pets\n\ndog\nfox, red\ncat\n\n",
        'name,\r\ndog,\r\n"fox, red",\r\ncat,\r\n,\r\n',
        "0 dog\n1 fox, red\n2 cat",
        "Tiere\n3. cat\n1. dog\n2. fox, red",
        'id,name\n0,dog\n1,"fox, red"\n2,cat',
        json.dumps(NAMES),
        json.dumps(dict(reversed(list(enumerate(NAMES)))), indent=1),
        json.dumps({name: number for number, name in enumerate(NAMES)}, sort_keys=True),
    ],
)
def test_class_names(text, saved):
    images = [f"{name}/x.png" for name in NAMES]
    assert classes_of("folders", images, 3, saved(text)) == dict(zip(images, range(3)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("background\ndog\nfox\ncat", 'has 4 names .* if "background" is a title'),
        ("0 background\n1 dog\n2 fox\n3 cat", "has 4 names"),
        ("Class names\ndog\ncat", "looks like a title, which leaves 2 names"),
        ("", "has 0 names"),
        ('["dog", "cat"]', "has 2 names"),
        ('{"1": "dog", "2": "fox", "3": "cat"}', "counted from 0"),
        ('// names\n// of pets\n["dog", "fox", "cat"]', "has no comments"),
        ("['dog', 'fox', 'cat']", "straight double quotes"),
    ],
)
def test_bad_class_names(text, message, saved):
    with pytest.raises(cp.InputError, match=message):
        read_class_names(saved(text), 3)


def test_class_names_that_are_alike(saved):
    names = saved("Cardigan\ncrane\ncardigan\ncrane\n", name="classes.txt")

    def label_of(text):
        return classes_of(saved(f"x.png,{text}"), ["x.png"], 4, names)["x.png"]

    assert [label_of(text) for text in ("Cardigan", "cardigan", 3)] == [0, 2, 3]
    for text, classes in (("crane", r"1 \(crane\) or 3"), ("CARDIGAN", r"0 \(Cardigan\) or 2")):
        with pytest.raises(cp.InputError, match=f"could be class {classes}"):
            label_of(text)


def test_class_folders_count_only_if_they_fit_the_model():
    images = ["dog/x.png", "cat/x.png"]
    assert classes_of(None, images, 2, None) == {"dog/x.png": 1, "cat/x.png": 0}
    assert classes_of(None, images, 3, None) == {}
    with pytest.raises(cp.InputError, match="--classes"):
        read_labels("folders", images, 3, None)


def numbering_for(labels, predicted, count, source="folders", first_label=None):
    """The class of each label, where the model gives these classes to one image with each."""
    read = read_labels(source, [f"{label}/x.png" for label in labels], count, None, first_label)
    votes = collections.Counter(zip(read.by_image.values(), predicted))
    return [chosen_numbering(read.numberings, votes).classes[str(label)] for label in labels]


TWELVE = list(range(12))
AS_TEXT = [0, 1, 4, 5, 6, 7, 8, 9, 10, 11, 2, 3]


@pytest.mark.parametrize("is_table", [False, True])
@pytest.mark.parametrize(
    ("labels", "classes", "count"),
    [
        (TWELVE, TWELVE, 12),
        (TWELVE, AS_TEXT, 12),
        (range(1, 13), TWELVE, 12),
        (range(1, 13), TWELVE, 1000),
        (TWELVE, list(range(1, 13)), 13),
        ([281, 285], [281, 285], 1000),
        ([f"class{number}" for number in TWELVE], TWELVE, 12),
        ([f"class{number}" for number in TWELVE], AS_TEXT, 12),
    ],
)
def test_the_models_predictions_show_how_labels_are_numbered(labels, classes, count, is_table, saved):
    source = saved("".join(f"{label}/x.png,{label}\n" for label in labels)) if is_table else "folders"
    assert numbering_for(labels, classes, count, source) == classes


def test_a_numbering_is_never_guessed():
    for labels, predicted, count, message in [
        (TWELVE, [0] * 12, 12, "does not decide; give --first-label 0 .* or --classes"),
        ([1, 2], [0, 1], 5, "2 of 2 images right if the labels are class numbers from 1, and 0 if"),
        ([1, 2, 5], [1, 2, 4], 5, "the label 5 is outside"),
        (["ant", "bee", "cow"], [0, 2, 1], 3, "bee is class 1, but the model mostly gives its images class 2"),
    ]:
        with pytest.raises(cp.InputError, match=message):
            numbering_for(labels, predicted, count)
    assert numbering_for(TWELVE, [0] * 12, 12, first_label=0) == TWELVE
    assert numbering_for([1, 2], [4, 4], 5, first_label=1) == [0, 1]

    stuck = read_labels("folders", ["1/x.png"], 3, None).numberings
    with pytest.raises(cp.InputError, match="does not decide"):
        chosen_numbering(stuck, {("1", 0): 500})
