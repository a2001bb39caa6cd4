"""Exports two T5 models and whisper-tiny into the folder named, in the layout that transformers.js reads."""

import json
import sys
from pathlib import Path

from hub import download
from optimum.exporters.onnx import main_export
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

WHISPER_FILES = ["preprocessor_config.json", "vocab.json", "merges.txt", "normalizer.json", "added_tokens.json"]
MODELS = {
    "t5-small": ("google-t5/t5-small", "text2text-generation-with-past", []),
    "flan-t5-small": ("google/flan-t5-small", "text2text-generation-with-past", []),
    "whisper-tiny": ("openai/whisper-tiny", "automatic-speech-recognition-with-past", WHISPER_FILES),
}

for name, (source, task, more_files) in MODELS.items():
    target = Path(sys.argv[1]) / name
    main_export(str(download(source, *more_files)), target, task=task)
    (target / "onnx").mkdir(exist_ok=True)
    for graph in ["encoder_model.onnx", "decoder_model_merged.onnx"]:
        (target / graph).replace(target / "onnx" / graph)
    for unused in target.glob("*.onnx"):
        unused.unlink()

# The scores that a session must match: the log-probability of each label, with its end token.
PROMPT = "Is this review positive or negative? The battery died after two days."
snapshot = download("google/flan-t5-small")
model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(snapshot), AutoTokenizer.from_pretrained(snapshot)
scores = {}
for label in ["positive", "negative", "neither of the two", "10"]:
    ids = tokenizer(label, return_tensors="pt").input_ids
    scores[label] = -model(**tokenizer(PROMPT, return_tensors="pt"), labels=ids).loss.item() * ids.numel()
(Path(sys.argv[1]) / "flan-t5-small/scores.json").write_text(json.dumps({"prompt": PROMPT, "scores": scores}))
