"""Exports t5-small and whisper-tiny into the folder named, in the layout that transformers.js reads."""

import sys
from pathlib import Path

from hub import download
from optimum.exporters.onnx import main_export

WHISPER_FILES = ["preprocessor_config.json", "vocab.json", "merges.txt", "normalizer.json", "added_tokens.json"]
MODELS = {
    "t5-small": ("google-t5/t5-small", "text2text-generation-with-past", []),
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
