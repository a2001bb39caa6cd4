"""Fetches a model's files by name. Some mirrors of the hub serve files, but cannot list them."""

from pathlib import Path

from huggingface_hub import hf_hub_download

USUAL_FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def download(model: str, *more_files: str) -> Path:
    """Returns the folder in the hub's cache that holds the files."""
    paths = [hf_hub_download(model, name) for name in [*USUAL_FILES, *more_files]]
    return Path(paths[0]).parent
