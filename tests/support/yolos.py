"""Small YOLOs of each task, trained for a few seconds to find pieces of photos that are pasted onto other photos."""

import random

import numpy as np
import torch
from PIL import Image, ImageOps

import consistent_preproc as cp

SIDE, NAMES, KEYPOINTS = 96, {0: "tabby", 1: "espresso", 2: "astronaut"}, 2
CONFIGS = {"detect": "", "segment": "-seg", "pose": "-pose", "obb": "-obb", "classify": "-cls"}


class Scenes:
    def __init__(self, seed):
        import skimage.data as photos

        self.random = random.Random(seed)
        pieces = (
            photos.chelsea()[60:280, 120:360],
            photos.coffee()[30:300, 160:420],
            photos.astronaut()[200:480, 60:340],
        )
        tints = (255, 255, 0), (255, 0, 0), (0, 80, 255)  # which are learnt in seconds
        self.pieces = [
            Image.blend(Image.fromarray(piece).resize((64, 64)), Image.new("RGB", (64, 64), tint), 0.45)
            for piece, tint in zip(pieces, tints)
        ]
        grounds = photos.brick(), photos.grass(), photos.camera(), photos.moon()
        self.grounds = [Image.fromarray(ground).convert("RGB").reduce(2) for ground in grounds]

    def draw(self, height, width, count, sides=(0.22, 0.4), turns=False):
        """An image, and for each object its class, centre and size, angle and mask."""
        draw, objects = self.random, []
        image = ImageOps.fit(draw.choice(self.grounds), (width, height), centering=(draw.random(), draw.random()))
        for _ in range(count):
            label, angle = draw.randrange(len(NAMES)), draw.uniform(0.1, 1.2) if turns else 0
            across = round(draw.uniform(*sides) * max(height, width))
            down = round(across * draw.uniform(0.5, 0.7 if turns else 1.2))
            x, y = draw.uniform(across / 3, width - across / 3), draw.uniform(down / 3, height - down / 3)
            piece = self.pieces[label].resize((across, down)).convert("RGBA").rotate(-np.degrees(angle), expand=True)
            layer = Image.new("RGBA", image.size)
            layer.paste(piece, (round(x - piece.width / 2), round(y - piece.height / 2)))
            image.paste(layer, mask=layer)
            objects.append((label, x, y, across, down, angle, np.asarray(layer)[..., 3] > 0))
        return image, objects

    def batch(self, task, size=8):
        scenes = [self.draw(SIDE, SIDE, 1 if task == "classify" else 3, turns=task == "obb") for _ in range(size)]
        rows = torch.tensor([[index, *each[:6]] for index, (_, objects) in enumerate(scenes) for each in objects])
        boxes = rows[:, 2:6] / SIDE
        ends = torch.stack([boxes[:, :2] - boxes[:, 2:] / 3, boxes[:, :2] + boxes[:, 2:] / 3], 1)
        masks = np.stack([each[6][2::4, 2::4] for _, objects in scenes for each in objects])
        return {
            "img": torch.tensor(np.stack([image for image, _ in scenes])).permute(0, 3, 1, 2) / 255,
            "batch_idx": rows[:, 0],
            "cls": rows[:, 1].long() if task == "classify" else rows[:, 1:2],
            "bboxes": torch.cat([boxes, rows[:, 6:]], 1) if task == "obb" else boxes,
            "keypoints": torch.cat([ends, torch.full((len(rows), KEYPOINTS, 1), 2.0)], 2),
            "masks": torch.tensor(masks).float(),
        }


def trained(task, folder, steps=150):
    """The path of a checkpoint with YOLO11's head on six convolutions."""
    import yaml
    from ultralytics import YOLO
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import yaml_model_load

    config = yaml_model_load(f"yolo11n{CONFIGS[task]}.yaml")
    head = config["head"][-1]
    convolutions = [[-1, 1, "Conv", [width, 3, stride]] for width, stride in ((32, 2), (64, 2), (128, 2), (128, 1))]
    convolutions += [[-1, 1, "Conv", [128, 3, stride]] for stride in (2, 1)]
    config.update(nc=len(NAMES), backbone=convolutions, head=[[-1 if task == "classify" else [3, 5], *head[1:]]])
    if task == "pose":
        config["kpt_shape"] = [KEYPOINTS, 3]
    (path := folder / f"yolo11n-{task}.yaml").write_text(yaml.safe_dump(config))
    torch.manual_seed(0)
    yolo, scenes = YOLO(path, task=task), Scenes(0)
    network = yolo.model.train()
    network.args, network.names = get_cfg(overrides={"overlap_mask": False}), dict(NAMES)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 0.2
    optimizer = torch.optim.Adam(network.parameters(), 0.004)
    for _ in range(steps):
        optimizer.zero_grad()
        network.loss(scenes.batch(task))[0].sum().backward()
        optimizer.step()
    network.criterion = None
    torch.save({"model": network.eval(), "train_args": {"imgsz": SIDE, "task": task}}, folder / f"{task}.pt")
    return folder / f"{task}.pt"


def write_scenes(folder, turns=False):
    """Wide, tall and square, at sizes whose padding is odd and even."""
    folder.mkdir()
    scenes = Scenes(1)
    for number, size in enumerate([(240, 320), (333, 250), (200, 200), (181, 320), (300, 217), (240, 320)]):
        scenes.draw(*size, 3, turns=turns)[0].save(folder / f"scene-{number}.png")
    return folder


def train_and_export(task, folder):
    from ultralytics import YOLO

    model, scenes = YOLO(trained(task, folder)), write_scenes(folder / "scenes", turns=task == "obb")
    cp.export(model, cp.from_ultralytics(model), folder / "bundle", images=scenes, variations=0)
