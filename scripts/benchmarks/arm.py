"""Instructions on aarch64, counted under qemu, and the cycles that LLVM's model of a core gives them."""

from __future__ import annotations

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Sequence

from .device import WORKS
from .rows import photo_folder

HERE = Path(__file__).parent
HEADER = "Work | Who | Instructions, A76 | Cycles, A76 | Instructions, A57 | Cycles, A57 | Values that differ | Target"
# For each core that qemu emulates: LLVM's model, and how many instructions a cycle it decodes. N1 is the A76's sibling.
CORES = {"cortex-a76": ("neoverse-n1", 4), "cortex-a57": ("cortex-a57", 3)}
SAME_ARITHMETIC = 0.001  # of the values may differ: OpenCV's vector code rounds its cubic in floats
COUNTED = [work for work in WORKS if work.size[0] <= 1080]  # a 12-megapixel file would take minutes


class Recording(NamedTuple):
    instructions: int
    windows: list[str]
    differing: float  # the share of values that are a level or more from ours


class Cost(NamedTuple):
    instructions: float
    cycles: float
    differing: float


def _output(*command: object, text: str | None = None, **environment: str) -> str:
    done = subprocess.run(
        [*map(str, command)], input=text, capture_output=True, text=True, env={**os.environ, **environment}
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def record(folder: Path, core: str, names: Sequence[str], with_peers: bool) -> dict[tuple[str, str], Recording]:
    """By the row's name and the contender's."""
    plugin, log = folder / f"{core}.so", folder / f"{core}.log"
    major = int(re.findall(r"\d+", _output("qemu-aarch64", "--version").partition("version")[2])[0])
    _output(
        "cc",
        "-O2",
        "-shared",
        "-fPIC",
        f"-DPLUGIN_VERSION={1 + (major >= 9)}",
        HERE / "count_instructions.c",
        "-o",
        plugin,
    )
    python = [HERE.parent / "arm64-python", *(["--peers"] if with_peers else [])]
    _output(*python, "-c", "pass")  # installs, which the plug-in would slow down
    printed = _output(
        *python, "-m", "benchmarks.emulated", "peers" if with_peers else "ours", *names,
        QEMU_CPU=core, QEMU_PLUGIN=str(plugin), INSTRUCTION_LOG=str(log), BENCHMARK_PHOTOS=str(photo_folder()),
        PYTHONHASHSEED="0", OPENBLAS_NUM_THREADS="1",
    )  # fmt: skip
    recorded = zip(map(json.loads, printed.splitlines()), map(str.split, log.read_text().splitlines()))
    return {(name, who): Recording(int(count), windows, share) for (name, who, share), (count, *windows) in recorded}


def cycles(recording: Recording, core: str) -> float:
    """The windows' cycles per instruction, times all instructions. The model has no cache and misses no branch."""
    model, width = CORES[core]
    words = [re.findall("." * 8, window) for window in recording.windows]
    listing = "\n".join(
        " ".join(f"{byte:#x}" for byte in bytes.fromhex(word)[::-1]) for window in words for word in window
    )
    disassembled = _output("llvm-mc-19", "--disassemble", "--triple=aarch64", "--mattr=+all", text=listing)
    instructions = iter(line for line in disassembled.splitlines() if not line.strip().startswith("."))
    regions = ["\n".join(_as_modelled(next(instructions)) for _ in window) for window in words]
    options = f"-mtriple=aarch64 -mcpu={model} -iterations=1 -all-views=false -summary-view"
    report = _output(
        "llvm-mca-19", *options.split(), "-skip-unsupported-instructions=any",
        text="".join(f"# LLVM-MCA-BEGIN\n{region}\n# LLVM-MCA-END\n" for region in regions),
    )  # fmt: skip
    totals = map(int, re.findall(r"Total Cycles: +(\d+)", report))
    sampled = sum(max(total, len(window) / width) for total, window in zip(totals, words))
    return sampled / sum(map(len, words)) * recording.instructions


def _as_modelled(instruction: str) -> str:
    """LLVM has the new address of an indexed access wait for the data, and a call take a hundred cycles."""
    instruction = instruction.partition("//")[0].strip()
    if indexed := re.fullmatch(r"(.*)\[(\w+)(?:\], (\S+)|, (\S+)\]!)", instruction):
        access, base, after, before = indexed.groups()
        return f"{access}[{base}]\nadd {base}, {base}, {after or before}"
    return re.sub(r"^bl(r?)\b", r"b\1", instruction)


def lines(folder: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, bool]]:
    """In millions."""
    works = {work.name: work for work in COUNTED if is_wanted(work.name)}

    def costs_on(core: str) -> dict[tuple[str, str], Cost]:
        recordings = record(folder, core, list(works), with_peers=True).items()
        return {
            key: Cost(each.instructions / 1e6, cycles(each, core) / 1e6, each.differing) for key, each in recordings
        }

    with ThreadPoolExecutor() as pool:
        cores = list(pool.map(costs_on, CORES))
    for (name, who), cost in cores[0].items():
        target, is_met = "", True
        if who == "ours" and (most := works[name].instructions):
            target, is_met = f"{most} instructions", cost.instructions <= most
        elif who == "OpenCV" and cost.differing < SAME_ARITHMETIC:
            target = "no fewer cycles than ours"
            is_met = all(costs[name, who].cycles >= costs[name, "ours"].cycles for costs in cores)
        figures = [f"{figure:.3g}" for costs in cores for figure in costs[name, who][:2]]
        cells = [name * (who == "ours"), who, *figures, f"{cost.differing:.1%}", target + " MISSED" * (not is_met)]
        yield f"| {' | '.join(cells)} |", is_met
