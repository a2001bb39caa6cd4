"""Speaks the sentences of benches/spoken-names.json with Piper, as raw 32-bit samples at 16 kHz.

Usage: synthesise_speech.py FOLDER. It writes tune-N.f32 and report-N.f32, each half in a voice of its own.
"""

import json
import sys
from pathlib import Path

import numpy
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICES = {"tune": "john/medium/en_US-john-medium", "report": "ljspeech/medium/en_US-ljspeech-medium"}
RATE = 16_000

data = json.loads((Path(__file__).parent / "spoken-names.json").read_text(encoding="utf-8"))
folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for half, name in VOICES.items():
    model, config = (hf_hub_download("rhasspy/piper-voices", f"en/en_US/{name}.{end}") for end in ("onnx", "onnx.json"))
    voice = PiperVoice.load(model, config)
    for index, sentence in enumerate(data[half]):
        # Without noise, the speech is the same in every run.
        chunks = list(voice.synthesize(sentence, SynthesisConfig(noise_scale=0, noise_w_scale=0)))
        samples = numpy.concatenate([chunk.audio_float_array for chunk in chunks])
        length = len(samples) * RATE // chunks[0].sample_rate
        resampled = numpy.fft.irfft(numpy.fft.rfft(samples), length) * length / len(samples)
        resampled.astype("<f4").tofile(folder / f"{half}-{index}.f32")
