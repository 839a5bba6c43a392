"""Networks, baselines and model files. Importing this package imports torch."""

from wfxr.models import baselines, joint, maskcvae, maskd3pm, maskunet, maskvit, utae

__all__ = ["baselines", "joint", "maskcvae", "maskd3pm", "maskunet", "maskvit", "utae"]
