"""Training in real processes on gloo: each fault as it is reported, and its absence or detection with our parts."""

import json
import shutil

import pytest
import torch
from helpers import ROOT, assert_identical, run, torchrun
from marks import marked

import consistent_preproc as cp

pytestmark = pytest.mark.slow


def test_loading_evaluating_and_checking_on_one_two_and_three_ranks(tmp_path):
    worlds = []
    for size in (1, 2, 3):
        torchrun(size, ROOT / "tests/support/rank_jobs.py", tmp_path, timeout=300)
        worlds.append([json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(size)])
    check_epochs(worlds)
    check_accuracy(worlds)
    for world in worlds[1:]:
        check_drift(world)
        check_mismatches(world)


def check_epochs(worlds):
    def order(world, run, epoch):
        """The ranks' samples in turn, less those that only fill the last step."""
        return tuple(tuple(sample) for step in zip(*(rank[run][epoch] for rank in world)) for sample in step)[:23]

    for who, variants in (("ours", 1), ("usual", 6)):
        for epoch in (0, 1):
            assert len({order(world, f"{who} {workers}", epoch) for world in worlds for workers in (0, 2)}) == variants
    first, second = (order(worlds[2], "ours 2", epoch) for epoch in (0, 1))
    assert len(dict(first)) == 23 and list(dict(first)) != list(dict(second)) and not set(first) & set(second)
    assert len(dict(order(worlds[2], "usual 2", 0))) < 23
    assert [len(rank["ours 2"][0]) for rank in worlds[2]] == [8, 8, 8]


def check_accuracy(worlds):
    ours = [rank["ours"] for world in worlds for rank in world]
    assert all(result == ours[0] for result in ours)
    assert 0 < ours[0]["gathered"] < 1 and not ours[0]["overlaps"] + ours[0]["gaps"]
    assert len({world[0]["usual"]["summed"] for world in worlds}) > 1
    assert all(rank["usual"]["overlaps"] and rank["usual"]["gaps"] for world in worlds[1:] for rank in world)


def check_drift(world):
    for rank in world:
        message, parameters, buffers, _ = rank["drift"]["before"]
        assert (parameters, buffers) == ([], ["1.running_mean", "1.running_var"][: len(buffers)]) and buffers
        assert "1.running_mean" in message and rank["drift"]["after"][0] == f"{len(world)} ranks agree"
    for moment, outputs in (("before", len(world)), ("after", 1)):
        assert len({str(rank["drift"][moment][3]) for rank in world}) == outputs


def check_mismatches(world):
    assert all(rank["mismatches"] == world[0]["mismatches"] for rank in world)
    for name, words in {
        "order": "the data set order differs",
        "samples": "rank 0 has 23, and rank 1 another set of 22",
        "spec": "rank 1 opencv.linear fit 33x33",
        "model": "0.weight, 0.bias, 1.weight",
        "arguments": "other arguments than rank 0",
        "failure": "raised: on rank 1: a sample's id is",
        "buffers": "have other buffers or shapes",
        "pickle": "raised: on rank 1",
    }.items():
        assert words in world[0]["mismatches"][name]


def test_under_nccl_objects_travel_over_gloo(tmp_path):
    """With no GPU, the groups only claim to be NCCL's, and refuse to gather objects."""
    (tmp_path / "job.py").write_text("""
import torch.distributed as dist
from consistent_preproc import training
dist.init_process_group("gloo")
rank, pair, gather = dist.get_rank(), dist.new_group([1, 2]), dist.all_gather_object
of_nccl, used = (None, dist.group.WORLD, pair), set()
def gather_off_nccl(gathered, own, group):
    assert group not in of_nccl
    used.add(group)
    gather(gathered, own, group)
dist.get_backend, dist.all_gather_object = lambda group: "nccl", gather_off_nccl
for _ in range(2):
    assert training.gather_results({rank: -rank}, range(3)).results == {0: 0, 1: -1, 2: -2}
    assert not rank or training.gather_results({rank: -rank}, [1, 2], group=pair).results == {1: -1, 2: -2}
assert len(used) == (2 if rank else 1)
dist.barrier()
dist.destroy_process_group()
""")
    torchrun(3, tmp_path / "job.py", timeout=200, forked=False)


@pytest.mark.parametrize("part", marked([slice(1), slice(1, None)], default=1))
def test_a_run_killed_in_mid_epoch_resumes_to_the_same_weights(part, tmp_path, cli):
    example = ROOT / "scripts/example_training.py"

    def example_with(patch, folder, status=0):
        """The example, with one of our parts changed, and without its export."""
        script = tmp_path / "patched.py"
        script.write_text(
            f"import os, sys, runpy\nimport consistent_preproc as cp\nfrom consistent_preproc import training as t\n"
            f"{patch}\ncp.export = lambda *a, **k: None\nrunpy.run_path({str(example)!r}, run_name='__main__')"
        )
        torchrun(3, script, tmp_path / folder, status=status)

    def weights(folder):
        return torch.cat(
            [value.flatten() for value in torch.load(tmp_path / folder / "checkpoint.pt")["model"].values()]
        )

    assert "accuracy: 100.0%" in torchrun(3, example, tmp_path / "whole")
    assert " 0 of 19 top-1 predictions changed" in run("verify-golden", tmp_path / "whole/bundle")

    kill = "step = t.RunTrace.step\n"
    kill += "t.RunTrace.step = lambda s, *a: os.kill(os.getpid(), 9) if s.steps == 17 else step(s, *a)"
    example_with(kill, "resumed", status=1)
    assert "INCOMPLETE" in cli("compare-runs", "whole/trace", "resumed/trace", status=4)
    for folder in ("no-place", "no-generators"):
        shutil.copytree(tmp_path / "resumed", tmp_path / folder)
    example_with("", "resumed")
    assert_identical(weights("resumed"), weights("whole"))
    assert "agree over 32 steps" in cli("compare-runs", "whole/trace", "resumed/trace")

    faults = [
        ("no-place", "t.ShardSampler.load_state_dict = lambda s, state: s.set_epoch(state['epoch'])", "data"),
        ("no-generators", "t.set_rng_state = lambda state: None", "arithmetic"),
    ]
    for folder, patch, cause in faults[part]:
        example_with(patch, folder)
        assert not torch.equal(weights(folder), weights("whole"))
        comparison = cp.compare_runs(tmp_path / "whole/trace", tmp_path / folder / "trace")
        assert (comparison.cause, comparison.step) == (cause, 15)
