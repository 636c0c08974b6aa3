"""Which module gives another result from the same input and the same state."""

from __future__ import annotations

import contextlib
import functools
import warnings
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from .._support.torch_modules import named_tensors, private_copy, unwrapped
from ..errors import InputError, first_line
from ..results import Result
from .hashing import digest, weights_digest, whole_number
from .seeding import get_rng_state, set_rng_state

_ROOT = "(the model itself)"


class Flagged(NamedTuple):
    """An operation for which torch has no deterministic version on this device."""

    operation: str
    module: str


@dataclass(frozen=True)
class Nondeterminism(Result):
    """`module` is the first whose output or gradient changed between repeats, or None. `phase` says which.

    With `has_hidden_state`, it changed only because it keeps a generator or counter outside its state_dict,
    which neither a seed nor a checkpoint restores.
    """

    module: str | None
    phase: str | None
    has_hidden_state: bool
    flagged: list[Flagged]
    repeats: int

    @property
    def exit_status(self) -> int:
        return 0 if self.module is None and not self.flagged else 1

    def __str__(self) -> str:
        found = f"the {self.phase} pass of {self.module} changes" if self.module else "nothing changed"
        flags = "".join(f"; torch flags {operation} in {module}" for operation, module in self.flagged)
        cause = ", through state outside its state_dict" if self.has_hidden_state else ""
        return f"{found} over {self.repeats} repeats{cause}{flags}"


def find_nondeterminism(
    model: Any, batch: Any, *, loss: Callable[[Any], torch.Tensor] | None = None, repeats: int = 4
) -> Nondeterminism:
    """Repeats forward and backward on a copy, from the same weights, buffers and generator states.

    `batch` is the model's input: a tensor, a tuple of arguments or a dict of keywords. `loss` takes its output.
    """
    repeats, generators = whole_number(repeats, "repeats", least=2), get_rng_state()
    weights_digest(model)  # refuses lazy parameters, which have no state to start from

    def run(watcher: _Watcher) -> list[_Event]:
        set_rng_state(generators)
        return watcher.run(batch, loss or _uneven_sum)

    try:
        # In the caller's own mode: deterministic mode swaps in other algorithms, which would hide a change.
        with _deterministic(torch.are_deterministic_algorithms_enabled(), warn_only=True), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            used = private_copy(model)
            first = run(_Watcher(used))
            others = [run(_Watcher(private_copy(model))) for _ in range(repeats - 1)]
            changes = [change for again in others if (change := _first_change(first, again))]
            has_hidden_state = False
            if not changes:
                used.load_state_dict(unwrapped(model).state_dict())
                has_hidden_state = (again := run(_Watcher(used)))[-1] != first[-1]
                changes = [change] if has_hidden_state and (change := _first_change(first, again)) else []
        watcher = _Watcher(private_copy(model))
        with _deterministic(True), _Flagger(watcher) as flagger:
            run(watcher)
    finally:
        set_rng_state(generators)
    event = min(changes)[1] if changes else None
    flagged = list(flagger.flagged)
    return Nondeterminism(event and event.module, event and event.phase, has_hidden_state, flagged, repeats)


class _Event(NamedTuple):
    module: str  # to blame if this is the first digest that differs
    phase: str
    digest: str


def _first_change(first: list[_Event], again: list[_Event]) -> tuple[int, _Event] | None:
    return next(((index, a) for index, (a, b) in enumerate(zip(first, again)) if a != b), None)


def _uneven_sum(output: Any) -> torch.Tensor:
    """A plain sum would have no gradient through a softmax or a normalisation."""
    if not any(named_tensors(output)):
        raise ValueError(f"there is no tensor to compare in a {type(output).__name__}")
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
        unoptimized = torch.jit.optimized_execution(False)  # type: ignore[attr-defined]  # or it changes as it warms up
        with contextlib.ExitStack() as hooks, torch.enable_grad(), unoptimized:
            for name, part in self._model.named_modules():
                if not isinstance(part, torch.jit.ScriptModule):
                    enter = functools.partial(self._enter, name or _ROOT)
                    hooks.enter_context(part.register_forward_pre_hook(enter, with_kwargs=True))
                    hooks.enter_context(part.register_forward_hook(self._leave))
            leaves = [parameter for parameter in self._model.parameters() if parameter.requires_grad]
            has_weights = bool(leaves)
            self._model.zero_grad(set_to_none=True)

            def fresh(tensor: torch.Tensor) -> torch.Tensor:
                if has_weights or not tensor.is_floating_point():
                    return tensor.detach().clone()
                leaves.append(tensor.detach().requires_grad_())  # type: ignore[arg-type]
                return leaves[-1].clone()

            output = self._call(tree_map_only(torch.Tensor, fresh, batch))
            self._record(output)
            self.running = ["(the loss)"]
            try:
                total = loss(output)
                self._record(total)
                if total.requires_grad:
                    total.backward()  # type: ignore[no-untyped-call]
            except Exception as error:
                problem = f"the loss or its backward pass fails in {self.running[-1]} ({first_line(error)})"
                raise InputError(problem, "loss takes the model's output and returns one number") from error
        self._events.append(_Event(_ROOT, "backward", digest([total, *(leaf.grad for leaf in leaves)])))
        return self._events

    def _call(self, batch: Any) -> Any:
        try:
            if isinstance(batch, Mapping):
                return self._model(**batch)
            return self._model(*batch) if isinstance(batch, (tuple, list)) else self._model(batch)
        except Exception as error:
            problem = f"the model fails on this batch, in {self.running[-1]} ({first_line(error)})"
            advice = "give its inputs without the labels, and wrap a list that is one argument in a tuple"
            raise InputError(problem, advice) from error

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
def _deterministic(enabled: bool, warn_only: bool = False) -> Iterator[None]:
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(enabled, warn_only=warn_only)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before[0], warn_only=before[1])
