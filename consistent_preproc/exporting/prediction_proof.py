"""export's proof that our prediction is the framework's own."""

from __future__ import annotations

from .._support.plurals import counted
from ..bundle import Bundle
from ..checks.application.comparing import new_comparison
from ..checks.application.expected import Expected
from ..checks.parity import ParityOptions, comparator_for
from ..errors import MismatchError, UnavailableError, first_line
from ..inputs import Frame
from ..pipeline import Pipeline
from ..plan import make_plan
from ..plan.geometry import Geometry
from ..predicting.postprocessing import PostProcessor
from ..results.report import Finding
from ..spec import Spec
from .framework_predictions import Framework

_OURS = "to record the bundle with our prediction all the same, pass compare_predictions=False"


def prove_predictions(bundle: Bundle, framework: Framework, precision: str, title: object) -> str:
    """On the user's images, or else on the probes. Returns what was compared, and raises if they differ."""
    postprocess, pipeline = PostProcessor.of(bundle), Pipeline(bundle.spec)
    comparison = new_comparison(postprocess, comparator_for(bundle, ParityOptions(precision)))
    cases = [case for case in bundle.model_cases if not case.is_probe] or bundle.model_cases
    for case in cases:
        frame = bundle.cropped(case, Frame("rgb", (), case.decoded_size))._replace(origin=(0, 0))
        tensor, outputs = bundle.tensor(case), bundle.outputs(case)
        geometry = pipeline.geometry_of(frame, frame.size)
        if not framework.predicts_in_frame:
            geometry = Geometry(make_plan(Spec(steps=[]), geometry.model_size))
        try:
            theirs = framework.predict(frame.size, tensor, outputs, postprocess)
        except Exception as error:
            problem = f"{title} was not written: {framework.name} failed on {case.origin} ({first_line(error)})"
            raise UnavailableError(problem, _OURS) from error
        comparison.add(case.origin, geometry.source_size, Expected.of(postprocess, outputs, geometry), theirs)
    if comparison.has_failed():
        first = comparison.changes[0] if comparison.changes else Finding("all", None, comparison.result().summary)
        problem = (
            f"{title} was not written: {framework.name} gives another prediction than ours. On {first.case}, "
            f"{first.message}. A framework maps its result back as if it had done its own preprocessing"
        )
        raise MismatchError(problem, _OURS)
    return f"the predictions equal those of {framework.name} on {counted(len(cases), 'images')}"
