#!/usr/bin/env python3
"""Times a training step of ResNets against eager PyTorch, and prints one JSON object a line.

    pip install . torch torchvision
    bench/training.py [--threads 1] [--channels-last] [NAME@BATCHxPIXELS ...]

A name is one of torchvision, or `cifar` and a depth of 8, 14, 20 and so on. A step is the forward pass, the cross
entropy, the backward pass and SGD. A ratio is eager's time over ours, and `loss_error` is the largest relative
difference in the first three losses. It needs Linux.
"""

import argparse
import copy
import json
from typing import Any

from driver.race import Call, race, start

MODELS = ["cifar8@32x32", "cifar20@32x32", "resnet18@32x32", "resnet18@8x96", "resnet18@4x224"]
CLASSES = 10
COMPARED_STEPS = 3

# PyTorch is imported only after `start`, which sets how many threads it takes.
Module = Any


def cifar_resnet(depth: int) -> Module:
    """That of He et al. (2015): three stages, with 16, 32 and 64 channels."""
    from torch import nn
    from torchvision.models.resnet import BasicBlock

    layers = [nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()]
    channels = 16
    for features in (16, 32, 64):
        for _ in range((depth - 2) // 6):
            if features == channels:
                layers.append(BasicBlock(channels, features))
            else:
                projection = nn.Conv2d(channels, features, 1, stride=2, bias=False)
                shortcut = nn.Sequential(projection, nn.BatchNorm2d(features))
                layers.append(BasicBlock(channels, features, stride=2, downsample=shortcut))
            channels = features
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES)]
    return nn.Sequential(*layers, *head)


def measure(spec: str, is_channels_last: bool) -> dict[str, float]:
    import torch
    import torchvision

    name, sizes = spec.split("@")
    batch, pixels = map(int, sizes.split("x"))
    torch.manual_seed(0)
    if name.startswith("cifar"):
        model = cifar_resnet(int(name.removeprefix("cifar")))
    else:
        model = torchvision.models.get_model(name, num_classes=CLASSES)
    if is_channels_last:
        model = model.to(memory_format=torch.channels_last)
    images = torch.randn(batch, 3, pixels, pixels)
    labels = torch.randint(CLASSES, (batch,))

    def step_of(trained: Module) -> Call:
        optimizer = torch.optim.SGD(trained.parameters(), lr=1e-3)

        def step() -> float:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(trained(images), labels)
            loss.backward()
            optimizer.step()
            return float(loss.detach())

        return step

    torch.compiler.reset()
    ours = step_of(torch.compile(copy.deepcopy(model), backend="stridefuse"))
    eager = step_of(model)
    loss_error = max(abs(ours() / eager() - 1) for _ in range(COMPARED_STEPS))
    least = race({"ours": ours, "eager": eager}, duration=6.0)
    return {
        "ms": least["ours"] * 1e3,
        "against_eager": least["eager"] / least["ours"],
        "loss_error": loss_error,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("models", nargs="*", default=MODELS)
    args = parser.parse_args()
    start(args.threads)
    for spec in args.models:
        figures = measure(spec, args.channels_last)
        rounded = {key: float(f"{value:.3g}") for key, value in figures.items()}
        print(json.dumps({"model": spec, **rounded}), flush=True)


if __name__ == "__main__":
    main()
