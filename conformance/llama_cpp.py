"""Runs llama.cpp's own samplers on a row, chained as its server chains them."""

import ctypes as c
from pathlib import Path

import numpy as np

CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
BIAS = np.dtype([("token", np.int32), ("bias", np.float32)])
DEFAULTS = {
    "temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "min_keep": 0, "typical_p": 1, "top_n_sigma": -1,
    "xtc_probability": 0, "xtc_threshold": 0.1, "dynatemp_range": 0, "dynatemp_exponent": 1,
    "repeat_last_n": 64, "repeat_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0,
    "dry_multiplier": 0, "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": -1,
    "mirostat": 0, "mirostat_tau": 5, "mirostat_eta": 0.1, "logit_bias": [],
    "adaptive_target": -1, "adaptive_decay": 0.9,
    "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
}


class Candidates(c.Structure):
    _fields_ = [("data", c.c_void_p), ("size", c.c_size_t), ("selected", c.c_int64), ("sorted", c.c_bool)]


class LlamaCpp:
    def __init__(self, prefix: Path) -> None:
        self.library = c.CDLL(str(next((prefix / "lib").glob("libllama.*"))))

    def make(self, name: str, *arguments: object) -> c.c_void_p:
        function = getattr(self.library, f"llama_sampler_init_{name}")
        function.restype = c.c_void_p
        return c.c_void_p(function(*arguments))

    def chain(self, request: dict, vocab_size: int) -> list[c.c_void_p]:
        settings = {**DEFAULTS, **request}
        keep = c.c_size_t(settings["min_keep"])

        def real(name: str) -> c.c_float:
            return c.c_float(settings[name])

        biases = np.array([tuple(pair) for pair in settings["logit_bias"]], BIAS)
        bias = self.make("logit_bias", vocab_size, len(biases), c.c_void_p(biases.ctypes.data))
        steering = (1, real("mirostat_tau"), real("mirostat_eta"))
        if settings["mirostat"] == 1:
            return [bias, self.make("temp", real("temperature")), self.make("mirostat", vocab_size, *steering, 100)]
        if settings["mirostat"] == 2:
            return [bias, self.make("temp", real("temperature")), self.make("mirostat_v2", *steering)]
        links = {
            "penalties": ("penalties", settings["repeat_last_n"], real("repeat_penalty"),
                          real("frequency_penalty"), real("presence_penalty")),
            # Sequence breakers would need a model's vocabulary.
            "dry": ("dry", None, 1 << 16, real("dry_multiplier"), real("dry_base"),
                    settings["dry_allowed_length"], settings["dry_penalty_last_n"], None, c.c_size_t(0)),
            "top_n_sigma": ("top_n_sigma", real("top_n_sigma")),
            "top_k": ("top_k", settings["top_k"]),
            "typ_p": ("typical", real("typical_p"), keep),
            "top_p": ("top_p", real("top_p"), keep),
            "min_p": ("min_p", real("min_p"), keep),
            "xtc": ("xtc", real("xtc_probability"), real("xtc_threshold"), keep, 1),
            "temperature": ("temp_ext", real("temperature"), real("dynatemp_range"), real("dynatemp_exponent")),
            "adaptive_p": ("adaptive_p", real("adaptive_target"), real("adaptive_decay"), 1),
        }
        return [bias, *(self.make(*links[name]) for name in settings["samplers"])]

    def apply(self, chain: list[c.c_void_p], row: np.ndarray) -> tuple[np.ndarray, int]:
        """The logits that are left, and the token that mirostat or adaptive-p drew."""
        entries = np.zeros(len(row), CANDIDATE)
        entries["id"], entries["logit"] = np.arange(len(row)), row
        candidates = Candidates(entries.ctypes.data, len(row), -1, False)
        for link in chain:
            self.library.llama_sampler_apply(link, c.byref(candidates))
        left = entries[(candidates.data - entries.ctypes.data) // CANDIDATE.itemsize:][:candidates.size]
        logits = np.full(len(row), -np.inf)
        logits[left["id"]] = left["logit"]
        return logits, int(left["id"][candidates.selected])

    def logits(self, request: dict, row: np.ndarray, prompt: list[int], output: list[int]) -> np.ndarray:
        """Under mirostat and adaptive-p, `output` is replaced by llama.cpp's own draws, from which they learn."""
        chain = self.chain(request, len(row))

        def accept(token: int) -> None:
            for link in chain:
                self.library.llama_sampler_accept(link, token)

        for token in prompt:
            accept(token)
        for position in range(len(output)):
            if request.get("mirostat") or "adaptive_target" in request:
                output[position] = self.apply(chain, row)[1]
            accept(output[position])
        logits = self.apply(chain, row)[0]
        for link in chain:
            self.library.llama_sampler_free(link)
        return logits
