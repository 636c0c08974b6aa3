"""What each rank of a torchrun job does for test_ranks.py: with our parts, and the usual way without them."""

import hashlib
import json
import random
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from helpers import image
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import transforms

import consistent_preproc as cp
from consistent_preproc import training

PRE = cp.preset("torchvision-imagenet", size=16)
IDS = [f"photo-{number}" for number in range(23)]


class Photos:
    """Listed in another order on each rank, as os.listdir may."""

    def __init__(self, transform=None):
        self.ids, self.transform = random.Random(dist.get_rank()).sample(IDS, len(IDS)), transform

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        picture = Image.fromarray(image(30, 40, seed=self.ids[index]))
        return self.transform(picture) if self.transform else picture, self.ids[index]


def epochs(is_ours, workers):
    torch.manual_seed(0)
    jitter = transforms.ColorJitter(0.4, 0.4)
    if is_ours:
        photos = Photos()
        dataset = training.AugmentedDataset(photos, training.Augment(PRE, seed=0, extra=jitter), photos.ids)
        sampler = training.ShardSampler(photos.ids, seed=0)
    else:
        dataset = Photos(transforms.Compose([transforms.RandomResizedCrop(16), jitter, transforms.ToTensor()]))
        sampler = DistributedSampler(dataset, seed=0)
    loader, seen = DataLoader(dataset, 2, sampler=sampler, num_workers=workers, persistent_workers=workers > 0), []
    for epoch in range(2):
        for part in (sampler, dataset) if is_ours else (sampler,):
            part.set_epoch(epoch)
        seen.append([[key, hashlib.sha1(x.numpy()).hexdigest()] for xs, keys in loader for x, key in zip(xs, keys)])
    return seen


def evaluation(sampler_for):
    torch.manual_seed(0)
    model, photos = nn.Sequential(nn.Flatten(), nn.Linear(768, 2)), Photos(PRE.to_torch())
    loader = DataLoader(photos, 1, sampler=sampler_for(photos))
    gathered = training.gather_results(answers := [(key, model(x).argmax().item()) for x, (key,) in loader], photos.ids)
    totals = torch.tensor([sum(answer for _, answer in answers), len(answers)])
    dist.all_reduce(totals)
    accuracy = sum(gathered.results.values()) / len(gathered.results)
    return {
        "summed": (totals[0] / totals[1]).item(),
        "gathered": accuracy,
        "overlaps": gathered.overlaps,
        "gaps": gathered.gaps,
    }


def drift():
    torch.manual_seed(0)
    rank, model = dist.get_rank(), nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    parallel, optimizer = nn.parallel.DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 0.1)
    parallel(torch.randn(8, 4) + rank).square().sum().backward()
    optimizer.step()
    model.register_buffer("constant", torch.arange(4, dtype=torch.int16).expand(2, 4))
    found = {}
    for moment in ("before", "after"):
        report = training.check_ranks(model=parallel, ids=IDS, pipeline=PRE)
        found[moment] = [str(report), report.parameters, report.buffers, model.eval()(torch.ones(1, 4)).tolist()]
        training.sync_buffers(parallel)
    return found


def mismatches():
    rank, found = dist.get_rank(), {}
    model = nn.Sequential(*(nn.BatchNorm1d(2 + rank) for _ in range(1 + rank)))
    for name, call in {
        "order": lambda: training.check_ranks(ids=Photos().ids),
        "samples": lambda: training.check_ranks(ids=IDS[rank:]),
        "spec": lambda: training.check_ranks(pipeline=cp.preset("yolov5", size=32 + rank)),
        "model": lambda: training.check_ranks(model=model),
        "arguments": lambda: training.check_ranks(ids=IDS, pipeline=PRE if rank else None),
        "failure": lambda: training.check_ranks(ids=[1.5] if rank else [1]),
        "buffers": lambda: training.sync_buffers(model),
        "pickle": lambda: training.gather_results({rank: (lambda: 0) if rank else 0}, [0]),
    }.items():
        try:
            found[name] = str(call())
        except cp.Error as error:
            found[name] = f"raised: {error}"
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    dist.init_process_group("gloo")
    result = {
        **{f"{who} {workers}": epochs(who == "ours", workers) for who in ("ours", "usual") for workers in (0, 2)},
        "ours": evaluation(lambda photos: training.ShardSampler(photos.ids, shuffle=False)),
        "usual": evaluation(lambda photos: DistributedSampler(photos, shuffle=False)),
        "drift": drift(),
        "mismatches": mismatches(),
    }
    Path(sys.argv[1], f"{dist.get_rank()}.json").write_text(json.dumps(result))
    dist.destroy_process_group()
