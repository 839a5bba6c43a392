"""A prompt written by a vision-language model. The instruction is quoted from the paper."""

import json
import re
from typing import Any

import numpy as np
from PIL import Image

from wfxr.errors import InputError, ModelError, needing
from wfxr.synthesis.imagery import Imagery
from wfxr.synthesis.prompts import NEGATIVE, Prompt, within
from wfxr.synthesis.weights import loading, placement

WRITER = "AdaptLLM/remote-sensing-Qwen2-VL-2B-Instruct"
PREFIX = "optical satellite RGB image, nadir view, Sentinel-2-like"
BODY_TOKENS = 50
ROWS = 3
MUST_AVOID = (
    "ground level view, eye level, forest interior, tree trunks, perspective distortion, clouds, "
    "smoke, flames, cartoon, blurry"
)
INSTRUCTION = (
    "These satellite images are viewed from directly above (nadir view), like Google Maps "
    "satellite mode. Each row shows: [BEFORE fire | MASK of burned area | REAL AFTER fire]. The "
    "MASK shows where vegetation burned. REAL AFTER shows what the burned scar looks like from "
    "above --- TOP-DOWN satellite view, NOT a photo from inside a forest. Your task: describe ONLY "
    "what the burned region looks like in the AFTER image. Focus on: burn scar color (dark "
    "brown/black/charcoal), ash tone, texture, and contrast with surrounding forest. IMPORTANT "
    "RULES: Do NOT mention trees from ground level, forest interiors, or trunks. Do NOT use words "
    "like 'lush', 'towering', or 'canopy from below'. Keep answer under 40 words. Output will be "
    f"used inside a Stable Diffusion prompt starting with '{PREFIX}'. Return ONLY valid JSON: "
    f'{{"prompt_body": "...", "neg_prompt": "..."}} neg_prompt must include: {MUST_AVOID}'
)


def panel(tiles: Imagery) -> Image.Image:
    """Rows of before, mask and after, for the tiles that are nearest to half burned."""
    if not (real := tiles.with_post()):
        raise InputError("The prompt writer looks at post-fire images, and there are none.")
    chosen = (real[n] for n in (real.table["burn_ratio"] - 0.5).abs().nsmallest(ROWS).index)
    rows = [[t["pre"], np.stack([t["mask"] * np.uint8(255)] * 3), t["post"]] for t in chosen]
    return Image.fromarray(np.moveaxis(np.block([list(map(np.array, r)) for r in rows]), 0, -1))


def ask(picture: Image.Image, writer: str = WRITER) -> str:
    """The model's reply to the instruction, decoded greedily."""
    with needing("synthesis"):
        import transformers
    device, dtype = placement()
    with loading(writer, "--writer"):
        processor = _processor(writer)
        model: Any = transformers.AutoModelForImageTextToText.from_pretrained(
            writer, dtype=dtype, use_safetensors=True, trust_remote_code=False
        )
    content = [{"type": "image"}, {"type": "text", "text": INSTRUCTION}]
    messages = [{"role": "user", "content": content}]
    chat = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=[chat], images=[picture], return_tensors="pt").to(device, dtype=dtype)
    tokens = model.to(device).generate(**inputs, max_new_tokens=160, do_sample=False)
    return processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def _processor(writer: str) -> Any:
    """Qwen2-VL's would also load its processor of videos, which needs torchvision."""
    import transformers

    class ForPictures(transformers.Qwen2VLProcessor):
        @classmethod
        def get_attributes(cls) -> list[str]:
            return [name for name in super().get_attributes() if name != "video_processor"]

    kind = transformers.AutoConfig.from_pretrained(writer, trust_remote_code=False).model_type
    loader: Any = ForPictures if kind in ("qwen2_vl", "qwen2_5_vl") else transformers.AutoProcessor
    return loader.from_pretrained(writer, trust_remote_code=False)


def from_reply(reply: str, tokenizer: Any) -> Prompt:
    """A reply that is not the JSON asked for is used as plain words, and the notes say so."""
    reply = reply.strip()
    try:
        answer = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
        body, negative, notes = answer["prompt_body"].strip(), answer.get("neg_prompt"), []
    except (ValueError, LookupError, AttributeError):
        body, negative = re.sub(r'prompt_body|neg_prompt.*|[{}"`]', " ", reply, flags=re.S), None
        notes = [f"The reply was not the JSON asked for, so its words were used: {reply!r}."]
    body = " ".join(body.split()).strip(":,. ")
    if not re.search(r"\w{3}", body):
        raise ModelError(f"The prompt writer described nothing. It replied {reply[:200]!r}.")
    if (short := within(body, tokenizer, BODY_TOKENS)) != body:
        notes.append(f"The description was cut to {BODY_TOKENS} tokens.")
    avoided = f"{MUST_AVOID}, {negative if isinstance(negative, str) else NEGATIVE}"
    phrases = dict.fromkeys(filter(None, re.split(r",\s*", avoided)))
    return Prompt(f"{PREFIX}, {short}", ", ".join(phrases), tuple(notes))
