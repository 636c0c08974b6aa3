"""How --help is laid out: whole summaries, and commands and options in groups."""

import inspect
from typing import Any, Dict, List, Sequence, Tuple

from typer.core import TyperCommand, TyperGroup

COMMAND_GROUPS = {
    "Start": "init example",
    "Run": "apply predict",
    "Write what goes to the device": "make-golden export-c export-onnx",
    "Check": "verify-golden check-parity verify-stages",
    "Explain a difference": "diagnose audit compare-bundles compare-runs",
}
# An option that is in none of these is one of its command's main options.
_OPTION_GROUPS = {
    "What your code takes": """--candidate-format --crops --warps --perspective --batches --threads --only-frame-size
        --file-kinds --all-file-kinds""",
    "Generated cases": "--cases --seed --containers --save-input",
    "Code that is not Python": """--write-inputs --for-results --tensors --results --outputs --write-probes --probes
        --shape --dtype""",
    "Videos, arrays and YUV frames": "--frames --format --matrix --range --rotation",
    "A detector's crops": "--crops-of --crop-class --crop-margin",
    "How the model is read and run": """--model-input --model-output --model-boxes --detector-input --classifier-input
        --input --runtime --provider --runtime-option""",
    "How outputs become predictions": """--task --classes --labels --first-label --score-threshold --iou-threshold
        --max-detections --tiles --overlap""",
    "How the model is judged": """--precision --detector-precision --classifier-precision --variations --max-changed
        --top-k""",
    "Our own preprocessing": "--backend --device --isa",
    "Files that are written": "--json --html --junit --device-name --overwrite",
}
_GROUP_OF = {flag: title for title, flags in _OPTION_GROUPS.items() for flag in flags.split()}


def summary_of(command: Any) -> str:
    return " ".join(inspect.cleandoc(command.help).partition("\n\n")[0].split())


def in_groups(parameters: Sequence[Any]) -> Dict[str, List[Any]]:
    groups: Dict[str, List[Any]] = {title: [] for title in ("Arguments", "Main options", *_OPTION_GROUPS)}
    for parameter in parameters:
        flag = parameter.opts[0]
        groups[_GROUP_OF.get(flag, "Main options") if flag.startswith("-") else "Arguments"].append(parameter)
    return {title: members for title, members in groups.items() if members}


def _write_section(formatter: Any, title: str, rows: Sequence[Tuple[str, str]]) -> None:
    with formatter.section(title):
        formatter.write_dl(rows)


class Command(TyperCommand):
    def format_options(self, context: Any, formatter: Any) -> None:
        for title, parameters in in_groups(self.get_params(context)).items():
            _write_section(formatter, title, [parameter.get_help_record(context) for parameter in parameters])


class Commands(TyperGroup):
    def format_commands(self, context: Any, formatter: Any) -> None:
        for title, names in COMMAND_GROUPS.items():
            _write_section(formatter, title, [(name, summary_of(self.commands[name])) for name in names.split()])
