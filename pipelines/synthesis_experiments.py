"""The burn-scar paper's experiments E1 to E6: Table 2, Figures 1 and 2, and the picture panels.

    python pipelines/synthesis_experiments.py burn --out runs/experiments

Run it again to resume. With --tiny the diffusion models are tiny and random: that shows that the
recipe runs, and its scores mean nothing.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import diffusers
import torch
import transformers

from wfxr import WfxrError, synthesis
from wfxr.synthesis import prompts, writer


def save_tiny_components(folder):
    """Stable Diffusion and a ControlNet of the real classes, with a few random weights."""
    torch.manual_seed(0)
    texts = [prompts.P1.text, prompts.P2.text, prompts.NEGATIVE, writer.INSTRUCTION]
    texts += ["region deposits texture intact reddish olive grey pale very"]
    tokenizer = transformers.CLIPTokenizer(model_max_length=77).train_new_from_iterator(texts, 900)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    ends = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    text = transformers.CLIPTextConfig(
        vocab_size=len(tokenizer), num_hidden_layers=1, **sizes, **ends
    )
    small = {"layers_per_block": 1, "norm_num_groups": 2}
    unet = diffusers.UNet2DConditionModel(
        sample_size=64,
        block_out_channels=(4, 4, 8),
        down_block_types=["DownBlock2D"] * 3,
        up_block_types=["UpBlock2D"] * 3,
        cross_attention_dim=8,
        attention_head_dim=1,
        **small,
    )
    vae = diffusers.AutoencoderKL(
        block_out_channels=[4] * 4,
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        mid_block_add_attention=False,
        **small,
    )
    controlnet = diffusers.ControlNetModel.from_unet(
        unet, conditioning_embedding_out_channels=[2] * 4
    )
    for weights in controlnet.parameters():  # its outputs start at zero, and would ignore the mask
        torch.nn.init.normal_(weights, std=0.3)
    controlnet.save_pretrained(folder / "earthsynth" / "controlnet")
    diffusers.StableDiffusionPipeline(
        vae,
        transformers.CLIPTextModel(text),
        tokenizer,
        unet,
        diffusers.PNDMScheduler(skip_prk_steps=True, steps_offset=1),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(folder / "base")


def main():
    paper = synthesis.DiffusionSettings()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--same-ground", action="append", default=[], metavar="FIRE,FIRE")
    parser.add_argument("--pattern", action="append", default=[], metavar="ROLE=PATTERN")
    parser.add_argument("--per-bin", type=int, default=2)
    parser.add_argument("--writer", default=writer.WRITER)
    parser.add_argument("--tiny", action="store_true")
    for name, value in vars(paper).items():
        parser.add_argument(f"--{name}", type=type(value), default=value)
    args = parser.parse_args()
    settings = replace(paper, **{name: getattr(args, name) for name in vars(paper)})
    if args.tiny:
        tiny = args.out / "tiny"
        if not (tiny / "base" / "model_index.json").exists():
            save_tiny_components(tiny)
        settings = replace(settings, controlnet=str(tiny / "earthsynth"), base=str(tiny / "base"))
    scenes = synthesis.open_scenes(
        args.scenes,
        dict(pattern.split("=", 1) for pattern in args.pattern),
        same_ground=[group.split(",") for group in args.same_ground],
    )
    table = synthesis.run_experiments(
        scenes,
        synthesis.Diffusion.load(settings),
        args.out,
        writer=args.writer,
        per_bin=args.per_bin,
    )
    print(table.round(2).to_string(), *table.attrs["notes"], sep="\n")
    if args.tiny:
        print("The diffusion weights were random, so the rows E1 to E6 mean nothing.")


if __name__ == "__main__":
    try:
        main()
    except WfxrError as error:
        raise SystemExit(str(error)) from None
