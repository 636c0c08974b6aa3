"""The README, the docs and each command's --help example, run as a new user would run them.

Blocks marked python, sh and console are run, in order. Those marked shell need a device, or install things.
In a console block, the output must be what is shown, where ... stands for any text.
"""

import doctest
import json
import operator
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from helpers import ROOT, SUPPORT, python

import consistent_preproc as cp
from consistent_preproc._support.plurals import counted
from consistent_preproc.cli import _whole_app
from consistent_preproc.presets import PRESETS

COMMANDS = typer.main.get_command(_whole_app()).commands
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))


def blocks(page_text):
    return re.findall(r"^```(\w+)\n(.*?)^```", page_text, re.MULTILINE | re.DOTALL)


def shell(script):
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def follow(page_text):
    names = {}
    for language, text in blocks(page_text):
        if file := re.match(r"# (\w+\.py)\n", text):
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(text, names)
            for name in re.findall(r"def (test_\w+)", text):
                names[name]()
        elif language == "sh":
            status, *printed = shell(text)
            assert status == 0, (text, printed)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                status, printed, errors = shell(command)
                assert status == bool(re.search("MISMATCH|DIFFERS|CHANGED", shown)) and not errors, printed + errors
                assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
        elif language == "json":
            assert cp.Spec(**json.loads(text)).steps


@pytest.mark.slow
def test_the_readme_the_docs_and_the_help_examples(ten_photos, two_stages, cli, few_variations):
    shutil.copytree(ten_photos, "photos")
    # In a process of its own, since the examples change torch's global settings.
    python(__file__, cwd=".", env={"PYTHONPATH": str(SUPPORT)})

    shutil.copytree("run-a", "run-b")
    shutil.copytree("bundle", "retrained")
    shutil.copytree(two_stages, ".", dirs_exist_ok=True)
    for name in ("preproc.json", "yolo.json"):
        Path(name).unlink()
    for command in ([], *([name] for name in COMMANDS)):
        (example,) = re.findall(r"Example:\n +(.*)", cli(*command, "--help"))
        assert all(name in example for name in command)
        status, *printed = shell(example)
        assert status == ("deploy:" in example), (example, printed)


def test_links_lead_somewhere():
    for page in [*PAGES, *GUIDES, ROOT / "CHANGELOG.md"]:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
    assert all(f"({page.relative_to(ROOT)})" in PAGES[0].read_text("utf-8") for page in [*PAGES[1:], *GUIDES])


def test_each_page_leads_with_an_example():
    for page in [*PAGES, *GUIDES]:
        assert "```" in "".join(page.read_text("utf-8").splitlines()[:10]), page


@pytest.mark.slow
def test_the_site_builds_strictly_and_has_every_public_name(tmp_path):
    python("-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path)
    documented = set(re.findall(r'id="consistent_preproc\.([\w.]+)"', (tmp_path / "api/index.html").read_text("utf-8")))
    public = {*cp.__all__, *(f"training.{name}" for name in cp.training.__all__), "testing.assert_golden"}
    assert {name for name in public if callable(operator.attrgetter(name)(cp))} - documented == set()


def names_in_backticks(*pages):
    """Only these count as documented, since most of the spec's names are everyday words too."""
    text = "".join((ROOT / "docs" / page).read_text("utf-8") for page in pages)
    return set(re.findall(r"[\w.@-]+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def test_every_name_of_the_spec_is_documented():
    names = set()
    for part in cp.spec.json_schema()["$defs"].values():
        for name, field in part["properties"].items():
            for word in (name, *field.get("enum", []), field.get("const", name)):
                # Pillow's revisions and torch's builds are described once, as suffixes.
                names.update(re.split("(?=@)", word) if word.startswith(("pillow.", "torch.")) else [word])
    assert names - names_in_backticks("spec.md", "arithmetic.md") == set()


def test_every_preset_and_limit_is_documented():
    assert set(PRESETS) - names_in_backticks("frameworks.md") == set()
    assert set(vars(cp.limits)) - names_in_backticks("install.md") == set()


def test_the_command_reference_is_what_the_help_says():
    assert python(ROOT / "scripts/command_reference.py") == (ROOT / "docs/commands.md").read_text("utf-8")


def test_the_help_has_every_summary_whole_and_a_sentence_for_each_option(cli):
    listed = " ".join(cli("--help").split())
    for name, command in COMMANDS.items():
        assert f"{name} {' '.join(command.help.split(chr(10) * 2)[0].split())}" in listed
        assert [each.opts for each in command.params if not re.fullmatch(r"[A-Z]\S*( \S+){2,}\.", each.help)] == []
    assert "\nCode that is not Python:\n  --tensors DIR" in cli("verify-golden", "--help")


def test_counts_have_the_right_plural():
    nouns = "boxes", "classes", "top-1 predictions", "tensors from recorded pixels", "shared cases"
    singulars = ["1 box", "1 class", "1 top-1 prediction", "1 tensor from recorded pixels", "1 shared case"]
    assert [counted(1, noun) for noun in nouns] == singulars
    assert [counted(count, "boxes") for count in (0, 2)] == ["0 boxes", "2 boxes"]


def test_each_message_in_the_troubleshooting_page_is_one_of_ours():
    sources = (path for pattern in ("*.py", "*.[ch]") for path in (ROOT / "consistent_preproc").rglob(pattern))
    text = "".join(path.read_text("utf-8") for path in [*sources, ROOT / "setup.py"])
    messages = re.findall(r"^\| `([^`]+)` \|", (ROOT / "docs/troubleshooting.md").read_text("utf-8"), re.MULTILINE)
    assert len(messages) > 20 and [message for message in messages if message not in text] == []


def test_every_command_is_shown_in_use():
    text = "".join(page.read_text("utf-8") for page in [*PAGES, *GUIDES] if page.name != "commands.md")
    assert set(COMMANDS) - {"verify-golden"} - set(re.findall(r"consistent-preproc ([\w-]+)", text)) == set()


if __name__ == "__main__":
    import timm
    import torch

    sys.path.insert(0, "")
    torch.save(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict(), "checkpoint.pt")
    for page in PAGES:
        follow(page.read_text("utf-8"))
