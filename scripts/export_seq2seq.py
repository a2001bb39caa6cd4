"""Exports an encoder-decoder model for transformers.js. Usage: export_seq2seq.py NAME FOLDER."""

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
    "flan-t5-base": ("google/flan-t5-base", "text2text-generation-with-past", []),
    "whisper-tiny": ("openai/whisper-tiny", "automatic-speech-recognition-with-past", WHISPER_FILES),
}

PROMPT = "Is this review positive or negative? The battery died after two days."


def write_scores(snapshot: Path, path: Path) -> None:
    """The scores that a session must match: the log-probability of each label, with its end token."""
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(snapshot), AutoTokenizer.from_pretrained(snapshot)
    scores = {}
    for label in ["positive", "negative", "neither of the two", "10"]:
        ids = tokenizer(label, return_tensors="pt").input_ids
        scores[label] = -model(**tokenizer(PROMPT, return_tensors="pt"), labels=ids).loss.item() * ids.numel()
    path.write_text(json.dumps({"prompt": PROMPT, "scores": scores}))


name, target = sys.argv[1], Path(sys.argv[2])
source, task, more_files = MODELS[name]
snapshot = download(source, *more_files)
main_export(str(snapshot), target, task=task, do_validation=False)
if name == "flan-t5-small":
    write_scores(snapshot, target / "scores.json")
# The decoder is moved last, and so shows that the export is whole.
(target / "onnx").mkdir(exist_ok=True)
for graph in ["encoder_model.onnx", "decoder_model_merged.onnx"]:
    (target / graph).replace(target / "onnx" / graph)
for unused in target.glob("*.onnx"):
    unused.unlink()
