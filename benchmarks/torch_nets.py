"""The nets of `keras_nets`, layer for layer, in PyTorch."""

from itertools import pairwise

from torch import nn


def normalised(layer):
    return [layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU()]


def conv(before, width, size=3, stride=1, groups=1):
    return nn.Conv2d(before, width, size, stride, size // 2, groups=groups, bias=False)


def averaged(body, width):
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))


def mlp():
    hidden = [nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, 10))


def cnn():
    body = []
    for before, width in ((1, 32), (32, 64)):
        body += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))


def conv_bn():
    body = []
    for before, width in ((1, 32), (32, 64), (64, 128)):
        body += [*normalised(conv(before, width)), nn.MaxPool2d(2)]
    return averaged(body, 128)


def separable():
    body = normalised(conv(1, 32))
    for before, width, stride in ((32, 64, 2), (64, 64, 1), (64, 128, 2)):
        body += normalised(conv(before, before, stride=stride, groups=before))
        body += normalised(conv(before, width, size=1))
    return averaged(body, 128)


class Skip(nn.Sequential):
    def forward(self, x):
        return super().forward(x) + x


def residual():
    body = []
    for before, width in ((1, 24), (24, 56)):
        inner = Skip(*normalised(conv(width, width)), *normalised(conv(width, width))[:2])
        body += [*normalised(conv(before, width, stride=2)), inner, nn.ReLU()]
    return averaged(body, 56)


def subclassed():
    body = []
    for before, width in ((1, 16), (16, 32)):
        body += [*normalised(nn.Conv2d(before, width, 5, padding=2)), nn.MaxPool2d(2)]
    head = [nn.Linear(1568, 64), nn.ReLU(), nn.Dropout(0.25), nn.Linear(64, 10)]
    return nn.Sequential(*body, nn.Flatten(), *head)


class Patches(nn.Conv2d):
    def forward(self, x):
        return super().forward(x).flatten(2).transpose(1, 2)


def attention():
    blocks = [
        nn.TransformerEncoderLayer(64, 4, 128, 0.0, "gelu", batch_first=True, norm_first=True)
        for _ in range(2)
    ]
    return nn.Sequential(Patches(1, 64, 4, 4), *blocks, nn.Flatten(), nn.Linear(49 * 64, 10))


class FrozenNorm(nn.BatchNorm2d):
    def train(self, mode=True):
        return super().train(False).requires_grad_(False)


def frozen_unit(before, width, size, stride):
    return nn.Sequential(
        conv(before, width, size, stride).requires_grad_(width > 128), FrozenNorm(width)
    )


class Block(nn.Module):
    def __init__(self, before, width):
        super().__init__()
        self.first, self.second = (
            frozen_unit(before, width, 3, width // before),
            frozen_unit(width, width, 3, 1),
        )
        self.shortcut = frozen_unit(before, width, 1, 2) if width > before else nn.Identity()

    def forward(self, x):
        return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()


def finetune():
    blocks = [Block(*pair) for pair in pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512))]
    return averaged([frozen_unit(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1), *blocks], 512)


def embeddings():
    head = [nn.Linear(4 * 32, 64), nn.ReLU(), nn.Linear(64, 10)]
    return nn.Sequential(nn.Embedding(200_000, 32), nn.Flatten(), *head)
