"""Which of the zoo's networks have published weights, and where they are."""

from typing import NamedTuple

# Given as `weights`, it asks for whichever of these a network or its parts have.
PRETRAINED = "zoo:pretrained"


class Published(NamedTuple):
    """Their layers are paired with ours by shape, and those of one shape by the order of names.

    `first` lists the names that run earlier than they sort. `checksum` is of all the names, so
    that the pairing applies only to a state dict for which it is tested.
    """

    model: str  # timm's name for it
    checksum: int
    first: tuple[str, ...] = ()

    @property
    def weights(self) -> str:
        return f"hf:timm/{self.model}"

    @property
    def architecture(self) -> str:
        return self.model.partition(".")[0]


_STEM = ("bn1",)
_DENSE_STAGES = (
    "features.norm0",
    *(f"features.{part}{stage}" for stage in "1234" for part in ("denseblock", "transition")),
)

PUBLISHED = {
    "convnext_tiny": Published("convnext_tiny.fb_in1k", 0xB086A408, ("stem", "stages")),
    "densenet121": Published("densenet121.ra_in1k", 0x43A28F08, _DENSE_STAGES),
    "efficientnet_b0": Published("efficientnet_b0.ra_in1k", 0xEF32BD53, _STEM),
    "mobilenetv2": Published("mobilenetv2_100.ra_in1k", 0x5A77107A, _STEM),
    "mobilenetv3_large": Published("mobilenetv3_large_100.ra_in1k", 0x72F86708, _STEM),
    "mobilenetv3_small": Published("mobilenetv3_small_100.lamb_in1k", 0xF0E42F52, _STEM),
    "resnet18": Published("resnet18.a1_in1k", 0xCBC4B669),
    "resnet50": Published("resnet50.a1_in1k", 0x67A2887A),
    "seresnext50": Published("seresnext50_32x4d.racm_in1k", 0x62D354DA),
    "vgg16": Published("vgg16.tv_in1k", 0xCF109F53),
}
