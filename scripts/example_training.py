"""Trains a small classifier repeatably, and exports it. Kill it at any point and start it again: it ends the same.

torchrun --standalone --nproc-per-node 2 scripts/example_training.py run
verify-golden run/bundle
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from make_golden import colored_disc
from torch import nn
from torch.utils.data import DataLoader

import consistent_preproc as cp
from consistent_preproc import training

SEED, EPOCHS, BATCH = 0, 4, 10
PRE = cp.preset("torchvision-imagenet", size=32)


def discs(ids: range) -> list[tuple[np.ndarray, int]]:
    return [(colored_disc(number % 3, np.random.default_rng(number)), number % 3) for number in ids]


def new_model() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, stride=2), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 16, 3, stride=2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(16, 3)),
    )


def train(folder: Path) -> nn.Module:
    rank, ids, model = dist.get_rank(), range(240), new_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    augment = training.Augment(PRE, seed=SEED, scale=(0.5, 1))
    dataset = training.AugmentedDataset(discs(ids), augment, ids, format="rgb")
    sampler = training.ShardSampler(ids, seed=SEED)
    # With a generator of its own, starting a loop draws nothing from the one that dropout uses.
    loader = DataLoader(
        dataset, BATCH, sampler=sampler, num_workers=1, persistent_workers=True, generator=torch.Generator()
    )
    parts, steps = {"model": model, "optimizer": optimizer, "sampler": sampler}, 0
    torch.manual_seed(SEED + rank)  # other dropout masks on each rank
    if (folder / "checkpoint.pt").exists():
        saved = torch.load(folder / "checkpoint.pt")
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        training.set_rng_state(saved["generators"][rank])
        steps = saved["steps"]

    # Otherwise DDP regroups its gradients after its first step, so a resumed run sums one step in another order.
    parallel = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    assert training.check_ranks(model=model, ids=ids, pipeline=PRE).ok
    trace = training.RunTrace(folder / "trace", model, resume_at=steps, overwrite=True)
    for epoch in range(sampler.epoch, EPOCHS):
        sampler.set_epoch(epoch)
        dataset.set_epoch(epoch)
        consumed = 0
        for images, labels in loader:
            loss = nn.functional.cross_entropy(parallel(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            trace.step((images, labels), loss)
            consumed += len(labels)
            if trace.steps % 5 == 0:
                states = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "steps": trace.steps}
                save(folder, {**states, "sampler": sampler.state_dict(consumed)})
    return model


def save(folder: Path, states: dict) -> None:
    generators = [None] * dist.get_world_size()
    dist.all_gather_object(generators, training.get_rng_state())
    if dist.get_rank() == 0:
        torch.save({**states, "generators": generators}, folder / "checkpoint.partial")
        os.replace(folder / "checkpoint.partial", folder / "checkpoint.pt")


@torch.no_grad()
def accuracy(model: nn.Module) -> float:
    training.sync_buffers(model.eval())
    ids, transform, is_right = range(1000, 1101), PRE.to_torch(), {}
    samples = discs(ids)
    for index in training.ShardSampler(ids, shuffle=False):
        image, label = samples[index]
        is_right[ids[index]] = model(transform(image, format="rgb")[None]).argmax().item() == label
    gathered = training.gather_results(is_right, ids)
    assert gathered.ok
    return np.mean(list(gathered.results.values()))


def main(folder: Path) -> None:
    training.seed_everything(SEED)
    dist.init_process_group("gloo")
    model = train(folder)
    share = accuracy(model)
    if dist.get_rank() == 0:
        print(f"held-out accuracy: {share:.1%}")
        cp.export(model, PRE, folder / "bundle", overwrite=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
