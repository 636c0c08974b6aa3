"""What all parts of a spec share: value types, and validation errors a person can act on."""

import re
from typing import Any, Dict, List, Literal, Mapping, Optional, Sequence, Tuple, Type, TypeVar, Union

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from typing_extensions import Annotated

from ..errors import SpecError, UnknownNameError, suggest

Self = TypeVar("Self", bound="Model")


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def one_or_many(value: Any) -> Any:
    """Lets a lone number stand for a list of one."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return value if isinstance(value, (list, tuple)) else (value,)


def _pair(value: Any) -> Any:
    if len(one_or_many(value)) != 2:
        raise ValueError(f"expected [height, width], not {value!r:.60}")
    return one_or_many(value)


def _color(value: Any) -> Any:
    levels = one_or_many(value)
    if len(levels) not in (1, 3):
        raise ValueError(f"expected one level or [red, green, blue], not {value!r:.60}")
    return tuple(levels) * (3 // len(levels))


# The format's own bound, which keeps every length inside C's int32. `limits` is far below it.
LARGEST = 2**24
_NUMBER = BeforeValidator(_not_a_flag)

Length = Annotated[int, Field(ge=1, le=LARGEST), _NUMBER]
Offset = Annotated[int, Field(ge=-LARGEST, le=LARGEST), _NUMBER]
Byte = Annotated[int, Field(ge=0, le=255), _NUMBER]
Real = Annotated[float, Field(allow_inf_nan=False), _NUMBER, AfterValidator(lambda value: value + 0.0)]  # no -0.0
Share = Annotated[Real, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
Size = Annotated[Tuple[Length, Length], BeforeValidator(_pair)]
Color = Annotated[Tuple[Byte, Byte, Byte], BeforeValidator(_color)]
Rounding = Literal["floor", "round_half_even", "round_half_up", "ceil"]

TAG_KEYS = ("op", "rule")


class Model(BaseModel):
    """Frozen data that refuses unknown keys and raises SpecError.

    A field that is added to a released class defaults to None. It is then not written, so older releases
    still read the file.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise _explain(type(self), fields, error) from None

    def __setstate__(self, state: Dict[Any, Any]) -> None:
        """A pickle lacks the fields that came after it."""
        defaults = {name: field.default for name, field in type(self).model_fields.items()}
        super().__setstate__({**state, "__dict__": {**defaults, **state["__dict__"]}})

    def replace(self: Self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})


class Noted(Model):
    """A section or step. JSON has no comments, so each takes a note, which changes no byte."""

    note: Optional[str] = None


def _explain(model: Type[Model], fields: Dict[str, Any], failure: ValidationError) -> SpecError:
    # A misspelt key is also a missing one, and the misspelling is the better clue.
    error = min(failure.errors(), key=lambda found: found["type"] != "extra_forbidden")
    field = _without_tags(error["loc"], fields)
    context, given = error.get("ctx", {}), error["input"]
    cause = context.get("error")
    if isinstance(cause, SpecError):
        return type(cause)(cause.problem, field + cause.field, advice=cause.advice)
    if cause is not None:
        return SpecError(str(cause), field)
    kind = error["type"]
    if kind == "extra_forbidden":
        return UnknownNameError("unknown key", field, advice=suggest(field[-1], model.model_fields))
    if kind == "missing":
        return SpecError("this key is required", field, advice="add it")
    if kind == "literal_error" and "'" in context["expected"]:
        return UnknownNameError(
            f"unknown value {given!r:.60}", field, advice=suggest(given, _quoted(context["expected"]))
        )
    if kind == "union_tag_invalid":
        advice = suggest(context["tag"], _quoted(context["expected_tags"]))
        field = (*field, *_quoted(context["discriminator"]))
        return UnknownNameError(f"unknown value {context['tag']!r:.60}", field, advice=advice)
    if kind == "union_tag_not_found":
        return SpecError("this key is required", (*field, *_quoted(context["discriminator"])), advice="add it")
    wanted = {"tuple_type": "a list", "model_type": "an object", "model_attributes_type": "an object"}.get(kind)
    problem = f"should be {wanted}" if wanted else error["msg"].replace("Input should", "should")
    return SpecError(f"{problem}, not {given!r:.60}", field)


def _quoted(text: str) -> Sequence[str]:
    return re.findall(r"'([^']*)'", text)


def _without_tags(location: Sequence[Union[str, int]], data: Any) -> Tuple[Union[str, int], ...]:
    """pydantic puts a union's tag into the path, where the file has no such key."""
    field: List[Union[str, int]] = []
    for part in location:
        if field and isinstance(data, Mapping) and part in [data.get(key) for key in TAG_KEYS]:
            continue
        field.append(part)
        try:
            data = data[part]
        except (LookupError, TypeError):
            data = None
    return tuple(field)
