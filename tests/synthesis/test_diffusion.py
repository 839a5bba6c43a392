import json
from dataclasses import replace

import numpy as np
import pytest
import tokenizers
import transformers

import wfxr
from wfxr import synthesis
from wfxr.synthesis import experiments, prompts, writer

REPLY = '```json\n{"prompt_body": "dark brown scar", "neg_prompt": "smoke, lakes"}\n```'


def test_the_defaults_are_the_papers(diffusion):
    paper = synthesis.DiffusionSettings()
    assert (paper.steps, paper.guidance, paper.size) == (35, 7.5, 512)
    assert [type(p.scheduler).__name__ for p in diffusion.pipelines] == [
        "UniPCMultistepScheduler"
    ] * 2


def test_inpainting_changes_the_scar_alone_on_a_scene_of_any_size(diffusion, scenes):
    scene = scenes[0].isel(x=slice(5, None))
    changed = (scene.fire.paint_scar(generator=diffusion).post != scene.pre).any("band")
    assert not (changed & ~scene["mask"]).any() and changed.sum() > 0.99 * scene["mask"].sum()


def test_the_mask_its_value_the_prompt_and_the_seed_all_reach_the_model(diffusion, scenes):
    tile, whole = scenes.tiles()[0], replace(diffusion, inpaint=False)
    pre, mask = tile.pre.values, tile["mask"].values
    image = whole.paint(pre, mask)
    assert image.shape == pre.shape and np.array_equal(image, whole.paint(pre * 0, mask))
    others = [
        whole.paint(pre, ~mask),
        whole.paint(pre, mask, seed=1),
        replace(whole, prompt=prompts.P1).paint(pre, mask),
        replace(whole, settings=replace(whole.settings, foreground=7)).paint(pre, mask),
    ]
    assert not any(np.array_equal(image, other) for other in others)


def test_weights_that_cannot_be_had_get_a_clear_message(run, folder, tmp_path):
    options = "--generator", "inpaint", "--controlnet", tmp_path
    status, _, error = run("synthesize", folder, "--out", tmp_path / "out", *options)
    assert status == 1 and "cannot be loaded" in error and not (tmp_path / "out").exists()


def test_prompts_are_held_to_the_budget_and_say_so(diffusion, scenes):
    long = prompts.Prompt("ash, " * 100).fitted(diffusion.tokenizer)
    assert 70 < len(diffusion.tokenizer.tokenize(long.text)) <= 75 and "dropped" in long.notes[0]
    p3 = prompts.from_palette(synthesis.Palette.of(scenes.tiles()))
    assert "burned region: dark brown," in p3.text and "intact region: dark " in p3.text


def test_a_reply_is_read_or_its_fault_is_told(diffusion):
    good = writer.from_reply(REPLY, diffusion.tokenizer)
    assert good.text == f"{writer.PREFIX}, dark brown scar" and not good.notes
    assert good.negative == f"{writer.MUST_AVOID}, lakes"
    loose = writer.from_reply("A black scar. " * 40, diffusion.tokenizer)
    assert "not the JSON" in loose.notes[0] and "cut to 50" in loose.notes[1]
    with pytest.raises(wfxr.WfxrError, match="described nothing"):
        writer.from_reply('{"prompt_body": "...", "neg_prompt": "..."}', diffusion.tokenizer)


def test_the_experiments_run_resume_and_keep_test_fires_from_the_writer(
    diffusion, scenes, tmp_path, monkeypatch
):
    shown = []
    monkeypatch.setattr(experiments, "ask", lambda picture, _: shown.append(picture) or REPLY)
    options = {"test_fires": ["simulated_0"], "per_bin": 1}
    marked = synthesis.Imagery([scenes[0].assign(post=scenes[0].post * 0 + 251), *scenes[1:]])
    table = synthesis.run_experiments(marked, diffusion, tmp_path, **options)
    assert len(table) == 4 + 14 and table.loc["painted black", "burn_iou"] > 0.99
    assert not (np.array(shown[0]) == 251).any() and "is short" in table.attrs["notes"][-1]
    assert json.loads((tmp_path / "run.json").read_text())["palette_fires"] == scenes.fires[1:]
    assert {"figure1", "figure2", "panel_S00"} <= {path.stem for path in tmp_path.glob("*.png")}
    monkeypatch.delattr(synthesis.Diffusion, "paint")
    assert synthesis.run_experiments(marked, diffusion, tmp_path, **options).equals(table)
    assert len(shown) == 1


def test_a_real_vision_language_model_writes_a_prompt(burn, diffusion):
    picture = writer.panel(burn.tiles())
    strip = picture.crop((0, 0, picture.width, 112))  # the model's time goes by the area
    reply = writer.ask(strip, "HuggingFaceTB/SmolVLM-256M-Instruct")
    prompt = writer.from_reply(reply, diffusion.tokenizer)
    assert prompt.text.startswith(writer.PREFIX) and len(prompt.text) > len(writer.PREFIX) + 5


def test_a_writer_of_the_default_architecture_runs_without_torchvision(scenes, tmp_path):
    """A tiny, random Qwen2-VL."""
    words = [
        "<unk>",
        "<|image_pad|>",
        "<|vision_start|>",
        "<|vision_end|>",
        "<|video_pad|>",
        "scar",
    ]
    vocabulary = tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>")
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(vocabulary), additional_special_tokens=words[1:5]
    ).save_pretrained(tmp_path)
    pictures = {"image_processor_type": "Qwen2VLImageProcessor", "max_pixels": 12544}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(pictures))
    (tmp_path / "chat_template.jinja").write_text("<|vision_start|><|image_pad|><|vision_end|>")
    text = {"vocab_size": 6, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    text |= {"num_attention_heads": 1, "num_key_value_heads": 1, "eos_token_id": 5}
    config = transformers.Qwen2VLConfig(
        text_config=text
        | {"rope_parameters": {"rope_type": "default", "mrope_section": [2, 3, 3]}},
        vision_config={"depth": 1, "embed_dim": 16, "hidden_size": 16, "num_heads": 1},
        image_token_id=1,
        vision_start_token_id=2,
        vision_end_token_id=3,
        video_token_id=4,
    )
    model = transformers.Qwen2VLForConditionalGeneration(config)
    model.generation_config.suppress_tokens = [0, 1, 2, 3, 4]
    model.save_pretrained(tmp_path)
    assert writer.ask(writer.panel(scenes.tiles()), str(tmp_path)) == "scar"
