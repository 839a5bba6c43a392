"""U-TAE on an ImageNet ResNet-18, which holds the record on WSTS (Lahrichi et al., 2025)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.errors import ModelError, needing
from wfxr.models.paper.blocks import conv, head
from wfxr.models.paper.utae import LTAE, merge_days
from wfxr.models.registry import register

SIZES = {"paper": {"decoder": [256, 128, 64, 32, 16]}, "small": {"decoder": [64, 48, 32, 32, 16]}}
WIDTHS = (64, 64, 128, 256, 512)  # at strides of 2 to 32


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        halving = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*halving) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet18(nn.Module):
    """ResNet-18's encoder, whose parts have the names that published weights use."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, WIDTHS[0], 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(WIDTHS[0])
        for number, (inputs, width) in enumerate(pairwise(WIDTHS), start=1):
            layer = nn.Sequential(BasicBlock(inputs, width), BasicBlock(width, width))
            self.add_module(f"layer{number}", layer)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = [F.relu(self.bn1(self.conv1(x)))]
        x = F.max_pool2d(maps[0], 3, 2, 1)
        for number in range(1, len(WIDTHS)):
            maps.append(x := self.get_submodule(f"layer{number}")(x))
        return maps


@register("utae-resnet18", role="forecaster", sizes=SIZES)
class UTAEResNet18(nn.Module):
    default_recipe: ClassVar = {"optimiser": "adamw", "learning_rate": 1e-3, "keep_best": "ap"}

    def __init__(
        self,
        channels: int,
        *,
        decoder: Sequence[int],
        heads: int = 16,
        pretrained: str = "timm/resnet18.a1_in1k",  # on the hub, or a safetensors file; or ""
    ) -> None:
        super().__init__()
        self.pretrained, self.encoder = pretrained, ResNet18(channels)
        self.attention = LTAE(WIDTHS[-1], heads, dropout=0.1)
        # The ResNet has no map at full resolution, where a front is a pixel wide.
        self.detail = nn.Sequential(conv(channels, heads), nn.ReLU())
        below, skips = (WIDTHS[-1], *decoder), (*WIDTHS[-2::-1], heads)
        self.decoder = nn.ModuleList()
        for inputs, skip, width in zip(below, skips, decoder, strict=False):
            layers = *_conv_norm(inputs + skip, width), *_conv_norm(width, width)
            self.decoder.append(nn.Sequential(*layers))
        self.head = head(decoder[-1])

    def forward(self, x: Tensor) -> Tensor:
        days, x = x.shape[1], x.flatten(0, 1)
        maps = [self.detail(x), *self.encoder(x)]  # each (batch * day, width, y, x)
        weights = self.attention(maps[-1], days)
        x, *skips = (merge_days(level, weights) for level in reversed(maps))
        for level, skip in zip(self.decoder, skips, strict=True):
            x = level(torch.cat([F.interpolate(x, skip.shape[2:]), skip], dim=1))
        return self.head(x)

    def load_pretrained(self) -> None:
        """Before training: take ImageNet's weights, with its colours repeated over the channels."""
        if not self.pretrained:
            return
        weights = {k: v for k, v in load_file(_fetched(self.pretrained)).items() if "fc." not in k}
        channels = self.encoder.conv1.in_channels
        colours = torch.arange(channels) % 3
        weights["conv1.weight"] = weights["conv1.weight"][:, colours] * 3 / channels
        self.encoder.load_state_dict(weights)


def _conv_norm(inputs: int, outputs: int) -> list[nn.Module]:
    return [conv(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU()]


def _fetched(name: str) -> str:
    if name.endswith(".safetensors"):
        return name
    with needing("pretrained"):
        from huggingface_hub import hf_hub_download
    try:
        return hf_hub_download(name, "model.safetensors")
    except OSError as error:
        raise ModelError(
            f"The weights {name} cannot be fetched ({type(error).__name__}). Download their "
            "model.safetensors, and pass its path as settings={'pretrained': ...}."
        ) from None
