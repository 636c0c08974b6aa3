"""Which module gives another result from the same input and the same state."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from ..errors import InputError, first_line
from ..torch_modules import named_tensors, private_copy
from .hashing import digest, whole_number
from .seeding import get_rng_state, set_rng_state

_ROOT = "(the model itself)"


class Flagged(NamedTuple):
    """An operation for which torch has no deterministic version on this device."""

    operation: str
    module: str


@dataclass(frozen=True)
class Nondeterminism:
    """`module` is the first whose output or gradient changed between repeats, or None. `phase` says which."""

    module: str | None
    phase: str | None
    flagged: list[Flagged]
    repeats: int

    @property
    def ok(self) -> bool:
        return self.module is None and not self.flagged

    def __str__(self) -> str:
        found = f"the {self.phase} pass of {self.module} changes" if self.module else "nothing changed"
        flags = "".join(f"; torch flags {operation} in {module}" for operation, module in self.flagged)
        return f"{found} over {self.repeats} repeats{flags}"


def find_nondeterminism(
    model: Any, batch: Any, *, loss: Callable[[Any], torch.Tensor] | None = None, repeats: int = 4
) -> Nondeterminism:
    """Repeats forward and backward on a copy, from the same weights, buffers and generator states.

    `batch` is the model's input: a tensor, a tuple of arguments or a dict of keywords. `loss` takes its output.
    """
    repeats, copy = whole_number(repeats, "repeats", least=2), private_copy(model)
    state = [(tensor, tensor.detach().clone()) for tensor in (*copy.parameters(), *copy.buffers())]
    buffers, generators = [(part, dict(part._buffers)) for part in copy.modules()], get_rng_state()

    def run(watcher: _Watcher) -> list[_Event]:
        set_rng_state(generators)
        for part, originals in buffers:  # a module may assign a buffer rather than change it
            part._buffers.update(originals)
        for tensor, original in state:
            tensor.detach().copy_(original)
        return watcher.run(batch, loss or _uneven_sum)

    try:
        first = run(_Watcher(copy))
        changes = [change for _ in range(repeats - 1) if (change := _first_change(first, run(_Watcher(copy))))]
        # Apart, because in deterministic mode torch swaps in other algorithms, which would hide a change.
        watcher = _Watcher(copy)
        with _deterministic(True), _Flagger(watcher) as flagger:
            run(watcher)
    finally:
        set_rng_state(generators)
    event = min(changes)[1] if changes else None
    return Nondeterminism(event and event.module, event and event.phase, list(flagger.flagged), repeats)


class _Event(NamedTuple):
    module: str  # to blame if this is the first digest that differs
    phase: str
    digest: str


def _first_change(first: list[_Event], again: list[_Event]) -> tuple[int, _Event] | None:
    return next(((index, a) for index, (a, b) in enumerate(zip(first, again)) if a != b), None)


def _uneven_sum(output: Any) -> torch.Tensor:
    """A plain sum would have no gradient through a softmax or a normalisation."""
    tensors = [tensor.flatten().float() for _, tensor in named_tensors(output) if tensor.requires_grad]
    terms = [(flat * torch.arange(len(flat), device=flat.device).cos()).sum() for flat in tensors]
    return sum(terms, torch.zeros(()))


class _Watcher:
    """Hashes what each module takes and gives, and what each node of the backward graph gives."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model
        self._events: list[_Event] = []
        self._nodes: set[Any] = set()
        self.running = [_ROOT]

    def run(self, batch: Any, loss: Callable[[Any], torch.Tensor]) -> list[_Event]:
        with contextlib.ExitStack() as hooks, torch.enable_grad():
            for name, part in self._model.named_modules():
                if not isinstance(part, torch.jit.ScriptModule):
                    enter = functools.partial(self._enter, name or _ROOT)
                    hooks.enter_context(part.register_forward_pre_hook(enter, with_kwargs=True))
                    hooks.enter_context(part.register_forward_hook(self._leave))
            leaves = [parameter for parameter in self._model.parameters() if parameter.requires_grad]
            has_weights = bool(leaves)

            def fresh(tensor: torch.Tensor) -> torch.Tensor:
                if has_weights or not tensor.is_floating_point():
                    return tensor.detach().clone()
                leaves.append(tensor.detach().requires_grad_())  # type: ignore[arg-type]
                return leaves[-1].clone()

            output = self._call(tree_map_only(torch.Tensor, fresh, batch))
            self._record(output)
            self.running = ["(the loss)"]
            total = loss(output)
            self._record(total)
            if total.requires_grad:
                torch.autograd.grad(total, leaves, allow_unused=True)
        return self._events

    def _call(self, batch: Any) -> Any:
        try:
            if isinstance(batch, Mapping):
                return self._model(**batch)
            return self._model(*batch) if isinstance(batch, (tuple, list)) else self._model(batch)
        except Exception as error:
            raise InputError(
                f"the model fails on this batch, in {self.running[-1]} ({first_line(error)}); "
                "give its inputs without the labels, and wrap a list that is one argument in a tuple"
            ) from error

    def _enter(self, name: str, module: torch.nn.Module, *arguments: Any) -> None:
        self._record(arguments)  # made by the caller
        self.running.append(name)

    def _leave(self, module: torch.nn.Module, arguments: Any, output: Any) -> None:
        self._record(output)
        self.running.pop()

    def _record(self, value: Any) -> None:
        module, tensors = self.running[-1], [tensor for _, tensor in named_tensors(value)]
        self._events.append(_Event(module, "forward", digest(tensors)))
        waiting = [tensor.grad_fn for tensor in tensors]
        while waiting:
            node = waiting.pop()
            if node is not None and node not in self._nodes and node.next_functions:
                self._nodes.add(node)
                node.register_prehook(functools.partial(self._before_node, module))
                node.register_hook(functools.partial(self._after_node, module))
                waiting += [earlier for earlier, _ in node.next_functions]

    def _before_node(self, module: str, gradients: Any) -> None:
        self.running = [module]

    def _after_node(self, module: str, gradients: Any, incoming: Any) -> None:
        self._events.append(_Event(module, "backward", digest(gradients)))


class _Flagger(TorchDispatchMode):
    """Notes each operation that torch refuses in deterministic mode, and then lets it run."""

    def __init__(self, watcher: _Watcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._watcher = watcher
        self.flagged: dict[Flagged, None] = {}

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return operation(*args, **kwargs or {})
        except RuntimeError as error:
            if "deterministic" not in str(error):
                raise
        self.flagged[Flagged(str(operation.overloadpacket), self._watcher.running[-1])] = None
        with _deterministic(False):
            return operation(*args, **kwargs or {})


@contextlib.contextmanager
def _deterministic(enabled: bool) -> Iterator[None]:
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before[0], warn_only=before[1])
