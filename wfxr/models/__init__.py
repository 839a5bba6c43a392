"""Networks, baselines and model files. Importing this package imports torch."""

# Each of these registers its architectures as it is imported.
from wfxr.models import baselines, joint_stage, outlook  # noqa: F401
from wfxr.models.paper import maskcvae, maskd3pm, maskunet, maskvit, utae, utae_resnet  # noqa: F401
