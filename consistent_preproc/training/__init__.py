"""Parts that make any training loop repeatable, on torch's own DataLoader and torch.distributed."""

from .._support.extras import require

require("torch", "consistent_preproc.training")

from ..checks.runs import compare_runs  # noqa: E402
from .augment import Augment  # noqa: E402
from .collective import Gathered, RankReport, check_ranks, gather_results, sync_buffers  # noqa: E402
from .dataset import AugmentedDataset  # noqa: E402
from .nondeterminism import Nondeterminism, find_nondeterminism  # noqa: E402
from .sampler import ShardSampler  # noqa: E402
from .seeding import get_rng_state, seed_everything, set_rng_state  # noqa: E402
from .trace import RunTrace  # noqa: E402

__all__ = [
    "Augment",
    "AugmentedDataset",
    "Gathered",
    "Nondeterminism",
    "RankReport",
    "RunTrace",
    "ShardSampler",
    "check_ranks",
    "compare_runs",
    "find_nondeterminism",
    "gather_results",
    "get_rng_state",
    "seed_everything",
    "set_rng_state",
    "sync_buffers",
]
