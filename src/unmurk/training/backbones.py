"""Reading ImageNet weights into a model's ResNet."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from unmurk.errors import UnmurkError
from unmurk.models.classifier import Classifier
from unmurk.models.resnet import HasResNet
from unmurk.models.weights import load_model


def adopt_shipped_resnet(model: HasResNet) -> None:
    """Fill the ResNet from the shipped classifier's, which training never changed."""
    source = load_model(Classifier)
    try:
        model.stem.load_state_dict(source.stem.state_dict())
        model.stages.load_state_dict(source.stages.state_dict())
    except RuntimeError as error:
        raise UnmurkError(
            "the recipe's ResNet is copied from the shipped one, "
            f"so its widths must be {list(source.config.widths)}"
        ) from error


def adopt_resnet18(model: HasResNet, path: Path) -> None:
    """Fill the backbone from ResNet-18 weights with torchvision's or timm's names."""

    def adopt(conv: nn.Module, conv_name: str, norm_name: str) -> None:
        mean, variance, scale, shift = (
            source[f"{norm_name}.{part}"]
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        kernel = source[f"{conv_name}.weight"]
        weight, bias = fuse_conv_bn_weights(
            kernel, None, mean, variance, 1e-5, scale, shift
        )
        conv.load_state_dict({"weight": weight, "bias": bias})

    try:
        source = load_file(path)
        adopt(model.stem, "conv1", "bn1")
        for level, stage in enumerate(model.stages, start=1):
            for index, block in enumerate(stage.children()):
                at = f"layer{level}.{index}"
                parts = dict(block.named_children())
                for n in "12":
                    adopt(parts[f"conv{n}"], f"{at}.conv{n}", f"{at}.bn{n}")
                if isinstance(parts["downsample"], nn.Conv2d):
                    adopt(
                        parts["downsample"], f"{at}.downsample.0", f"{at}.downsample.1"
                    )
    except (SafetensorError, OSError, KeyError, RuntimeError) as error:
        raise UnmurkError(f"{path}: not ResNet-18 weights in safetensors") from error
