"""Turns PTX into C, one statement for each instruction, and builds a library of it for driver.c.

    python translate.py KERNEL.ptx FOLDER     prints the library's path

An instruction that is not known here is an error. So is one that NVIDIA's assembler would be free to fuse.
"""

import fcntl
import hashlib
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
C_TYPES = {"pred": "int", "f32": "float", "f64": "double"}
C_TYPES.update({f"{kind}{bits}": f"uint{bits}_t" for kind in "ub" for bits in (8, 16, 32, 64)})
C_TYPES.update({f"s{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)})
OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
ROUNDINGS = {"rni": "rint", "rmi": "floor", "rzi": "trunc", "rpi": "ceil"}


class UnknownInstruction(Exception):
    pass


def is_float(type):
    return type[0] == "f"


def bits_of(type):
    return int(type[1:])


def wider(type):
    return f"{type[0]}{2 * bits_of(type)}"


def value(operand, type):
    """An operand as a C expression of this type."""
    if re.fullmatch(r"0[fd][0-9A-F]+", operand):
        return f"{'float' if operand[1] == 'f' else 'double'}_of(0x{operand[2:]}u)"
    if special := re.fullmatch(r"%(tid|ctaid|ntid)\.([xyz])", operand):
        return f"thread->{special[1]}[{'xyz'.index(special[2])}]"
    if type == "pred":
        return f"!!{operand.lstrip('%')}"
    return f"(({C_TYPES[type]}){operand.lstrip('%')})"


def on_floats(name, modes, type, a, b=None, c=None):
    if name in ("add", "sub", "mul", "div") and modes == ["rn"]:
        return f"{a} {OPERATORS[name]} {b}"
    suffix = "f" * (type == "f32")
    if name == "fma" and modes == ["rn"]:
        return f"fma{suffix}({a}, {b}, {c})"
    if name in ("min", "max") and not modes:
        return f"f{name}{suffix}({a}, {b})"
    if name in ("abs", "neg") and not modes:
        return f"fabs{suffix}({a})" if name == "abs" else f"-{a}"
    raise UnknownInstruction("without .rn, the assembler may fuse it" if name in ("add", "sub", "mul") else "")


def on_integers(name, modes, type, a, b=None, c=None):
    """Sums wrap, since the C is built with -fwrapv."""
    form = ".".join([name, *modes])
    if form in ("add", "sub", "mul.lo", "and", "or", "xor"):
        return f"{a} {OPERATORS[name]} {b}"
    if form in ("div", "rem"):
        return f"{a} {OPERATORS[name]} nonzero({b})"
    if form == "mad.lo":
        return f"{a} * {b} + {c}"
    if form == "mul.wide":
        return f"({C_TYPES[wider(type)]}){a} * {b}"
    if form == "mul.hi" and bits_of(type) == 32:
        return f"({C_TYPES[wider(type)]}){a} * {b} >> 32"
    if form in ("min", "max"):
        return f"{a} {'<' if name == 'min' else '>'} {b} ? {a} : {b}"
    if form in ("neg", "not"):
        return f"-{a}" if name == "neg" else f"!{a}" if type == "pred" else f"~{a}"
    if form in ("shl", "shr"):  # a shift by the whole width or more leaves only the sign
        rest = f"{a} >> {bits_of(type) - 1}" if form == "shr" and type[0] == "s" else "0"
        return f"(uint32_t){b} < {bits_of(type)} ? {a} {'<<' if form == 'shl' else '>>'} {b} : {rest}"
    if form == "bfe" and type == "u32":
        return f"{a} >> {b} & ((1ull << {c}) - 1)"
    if form == "prmt":
        return f"permuted({a}, {b}, {c})"
    raise UnknownInstruction


def compared(comparison, type, a, b):
    if is_float(type) and comparison[2:] == "u":  # true if either is not a number
        return f"isunordered({a}, {b}) || {a} {COMPARISONS[comparison[:2]]} {b}"
    if is_float(type) and comparison == "ne":
        return f"islessgreater({a}, {b})"
    return f"{a} {COMPARISONS[comparison]} {b}"


def converted(modes, to, source, operand):
    number = value(operand, source)
    if modes in ([], ["rn"]) and (is_float(to) or not is_float(source)):
        return f"({C_TYPES[to]}){number}"
    (rounding,) = modes
    whole = f"{ROUNDINGS[rounding]}({number})"
    return whole if is_float(to) else f"saturated_{to}({whole})"


def accessed(name, modes, type, operands):
    """A load or a store. Global memory may be named or not, since the kernel has no other generic addresses."""
    registers, place = operands if name == "ld" else operands[::-1]
    registers = registers.strip("{}").replace("%", "").split(", ")
    if not set(modes) <= {"global", "nc", "shared", "param", "v2", "v4"}:
        raise UnknownInstruction
    address, bytes = place.strip("[]").lstrip("%"), len(registers) * bits_of(type) // 8
    if "param" in modes:
        pointer = re.sub(r"^\w+", "thread->parameters", address)
    else:
        space = "shared" if "shared" in modes else "global"
        pointer = f"{space}_at(thread, {address}, {bytes}, {int(name == 'st')})"
    if name == "ld":
        moves = [f"{register} = at[{index}];" for index, register in enumerate(registers)]
    else:
        moves = [f"at[{index}] = {value(register, type)};" for index, register in enumerate(registers)]
    return f"{{ {C_TYPES[type]} *at = (void *)({pointer}); {' '.join(moves)} }}"


def statement(opcode, operands, line):
    name, *modes = opcode.split(".")
    if opcode in ("bra", "bra.uni"):
        return f"goto {operands[0]};"
    if opcode == "ret":
        return "return;"
    if opcode == "bar.sync":
        return f"wait_at_barrier(thread, {line});"
    type = modes.pop()
    if name in ("ld", "st"):
        return accessed(name, modes, type, operands)
    target, *sources = operands
    if name == "cvt":
        result = converted(modes[:-1], modes[-1], type, *sources)
    elif name == "mov" and type == "b32" and target.startswith("%f") != sources[0].startswith("%f"):
        result = f"{'float_of' if target.startswith('%f') else 'bits_of'}({sources[0].lstrip('%')})"
    elif name == "mov" or opcode == "cvta.to.global.u64":
        result = value(sources[0], type)
    elif name == "selp":
        result = f"{value(sources[2], 'pred')} ? {value(sources[0], type)} : {value(sources[1], type)}"
    elif name == "setp":
        result = compared(*modes, type, *(value(source, type) for source in sources))
    else:
        result = (on_floats if is_float(type) else on_integers)(name, modes, type, *(value(s, type) for s in sources))
    return f"{target.lstrip('%')} = {result};"


def translated_line(text, line):
    if registers := re.fullmatch(r"\.reg \.(\w+)\s+%(\w+)<(\d+)>;", text):
        return f"{C_TYPES[registers[1]]} {', '.join(f'{registers[2]}{n}' for n in range(int(registers[3])))};"
    if entry := re.fullmatch(r"\.visible \.entry (\w+)\(", text):
        return f"void {entry[1]}(emulated_thread *thread)"
    if parameter := re.fullmatch(r"\.param \.align \d+ \.b8 (\w+)_param_0\[\d+\]", text):
        return f"/* {parameter[1]} takes one struct */"
    if text in ("{", "}") or re.fullmatch(r"\w+:", text):
        return text + ";" * text.endswith(":")
    if text in ("", ")") or re.match(r"\.(version|target|address_size|maxntid|minnctapersm|pragma|shared)\b", text):
        return ""
    guard, opcode, rest = re.fullmatch(r"(?:@(!?%\w+)\s+)?([\w.]+)\s*(.*);", text).groups()
    code = statement(opcode, re.findall(r"\{.*?\}|[^, ]+", rest), line)
    return f"if ({guard.replace('%', '')}) {code}" if guard else code


def translated(ptx):
    # Each array of shared memory gets a range of addresses to itself, so that an overrun finds no neighbour.
    shared = re.findall(r"\.shared \.align \d+ \.b8 (\w+)\[(\d+)\]", ptx)
    lines = ['#include "emulation.h"']
    lines += [f"#define {name} (({index} + 1) << SHARED_BITS)" for index, (name, _) in enumerate(shared)]
    lines += [f"const uint32_t shared_bytes[] = {{{''.join(f'{bytes}, ' for _, bytes in shared)}0}};"]
    for name, bytes in re.findall(r"\.b8 (\w+)_param_0\[(\d+)\]", ptx):
        lines.append(f"const uint32_t {name}_parameter_bytes = {bytes};")
    for line, text in enumerate(ptx.splitlines(), 1):
        try:
            lines.append(translated_line(text.partition("//")[0].strip(), line))
        except (UnknownInstruction, AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
            cause = str(error) if isinstance(error, UnknownInstruction) and str(error) else "it is not known"
            sys.exit(f"emulated GPU: line {line} of the PTX, `{' '.join(text.split())}`, is refused: {cause}")
    return "\n".join(lines)


def library_of(ptx, folder):
    source = translated(ptx)
    name = hashlib.sha256((source + (HERE / "emulation.h").read_text()).encode()).hexdigest()[:16]
    library, unfinished = folder / f"{name}.so", folder / f"{name}.part"
    with open(folder / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            flags = "-O1 -fwrapv -ffp-contract=off -fno-strict-aliasing -shared -fPIC -xc"
            command = ["cc", *flags.split(), f"-I{HERE}", "-", "-lm", "-o", unfinished]
            subprocess.run(command, input=source, text=True, check=True)
            unfinished.rename(library)
    return library


if __name__ == "__main__":
    print(library_of(Path(sys.argv[1]).read_text(), Path(sys.argv[2])), end="")
