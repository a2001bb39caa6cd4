"""Writes 32 rows of GPT-2's logits to the file named, as little-endian f32."""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
TEXT = (
    "The old lighthouse keeper climbed the stairs for the last time that winter, counting each step as he had "
    "for thirty years, and at the top he found that someone had already lit the lamp."
)

ids = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids
AutoModelForCausalLM.from_pretrained(MODEL)(ids).logits[0, -32:].detach().numpy().astype("<f4").tofile(sys.argv[1])
