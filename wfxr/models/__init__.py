"""Networks, baselines and model files. Importing this package imports torch."""

from wfxr.models import baselines, joint_stage, outlook
from wfxr.models.paper import maskcvae, maskd3pm, maskunet, maskvit, utae, utae_resnet

__all__ = [
    "baselines",
    "joint_stage",
    "maskcvae",
    "maskd3pm",
    "maskunet",
    "maskvit",
    "outlook",
    "utae",
    "utae_resnet",
]
