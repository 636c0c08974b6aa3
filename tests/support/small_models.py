"""Small torch models that several tests export."""

import torch
from torch import nn


def classifier():
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Conv2d(4, 4, 3), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5)),
    )


class Then(nn.Module):
    """The classifier, followed by a function of its logits."""

    def __init__(self, function):
        super().__init__()
        self.net, self.function = classifier(), function

    def forward(self, batch):
        return self.function(self.net(batch))
