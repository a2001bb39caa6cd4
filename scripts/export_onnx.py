"""Exports SmolLM2-135M-Instruct to the folder named, in the layout that transformers.js reads."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from hub import download

HEAD_SIZE = 64

target = Path(sys.argv[1])
snapshot = download("HuggingFaceTB/SmolLM2-135M-Instruct", "special_tokens_map.json")
with tempfile.TemporaryDirectory() as scratch:
    options = ["-i", snapshot, "-c", scratch, "-o", scratch, "-p", "fp32", "-e", "cpu", "--extra_options", "hf_token=false"]
    subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True)
    model = onnx.load(Path(scratch) / "model.onnx")

# transformers.js cannot size the empty cache while this dimension is symbolic.
for value in [*model.graph.input, *model.graph.output]:
    for dimension in value.type.tensor_type.shape.dim:
        if dimension.dim_param == "kv_cache_dim":
            dimension.dim_value = HEAD_SIZE

(target / "onnx").mkdir(parents=True, exist_ok=True)
for file in snapshot.glob("*.json"):
    shutil.copyfile(file, target / file.name)
onnx.save(model, target / "onnx/model.onnx")
