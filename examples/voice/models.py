"""Puts Whisper and Piper's voices into a folder, from Hugging Face. What is there is left alone.

Usage: models.py FOLDER WHISPER VOICE...

OpenAI publishes Whisper in the format of transformers, and faster-whisper reads that of
CTranslate2. CTranslate2's own converter needs PyTorch, a download of gigabytes, so this script
hands it the weights itself.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy  # type: ignore[import-not-found]
from ctranslate2.specs import WhisperSpec  # type: ignore[import-not-found]
from huggingface_hub import hf_hub_download  # type: ignore[import-not-found]
from safetensors.numpy import load_file  # type: ignore[import-not-found]


class Weights:
    """Copies a Whisper model's tensors, by their names, into CTranslate2's layers."""

    def __init__(self, file: Path) -> None:
        self.tensors = load_file(file)

    def weight(self, name: str) -> Any:
        return self.tensors[f"model.{name}.weight"]

    def bias(self, name: str) -> Any:
        # The projection of an attention's keys has no bias.
        none = numpy.zeros(len(self.weight(name)), self.weight(name).dtype)
        return self.tensors.get(f"model.{name}.bias", none)

    def linear(self, layer: Any, *names: str) -> None:
        """Several projections of the same input become one layer."""
        layer.weight = numpy.concatenate([self.weight(name) for name in names])
        layer.bias = numpy.concatenate([self.bias(name) for name in names])

    def norm(self, layer: Any, name: str) -> None:
        layer.gamma, layer.beta = self.weight(name), self.bias(name)

    def attention(self, layer: Any, name: str, groups: list[str]) -> None:
        self.norm(layer.layer_norm, f"{name}_layer_norm")
        for linear, group in zip(layer.linear, groups, strict=True):
            self.linear(linear, *(f"{name}.{part}_proj" for part in group.split()))

    def stack(self, stack: Any, name: str) -> None:
        stack.position_encodings.encodings = self.weight(f"{name}.embed_positions")
        self.norm(stack.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(stack.layer):
            prefix = f"{name}.layers.{number}"
            self.attention(layer.self_attention, f"{prefix}.self_attn", ["q k v", "out"])
            if name == "decoder":
                self.attention(layer.attention, f"{prefix}.encoder_attn", ["q", "k v", "out"])
            self.norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
            self.linear(layer.ffn.linear_0, f"{prefix}.fc1")
            self.linear(layer.ffn.linear_1, f"{prefix}.fc2")


def convert_whisper(repository: str, downloads: Path, target: Path) -> None:
    def fetch(name: str) -> Path:
        return Path(hf_hub_download(repository, name, cache_dir=downloads))

    config, generation, tokenizer = (
        json.loads(fetch(f"{name}.json").read_bytes())
        for name in ["config", "generation_config", "tokenizer"]
    )
    model = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    weights = Weights(fetch("model.safetensors"))
    weights.linear(model.encoder.conv1, "encoder.conv1")
    weights.linear(model.encoder.conv2, "encoder.conv2")
    weights.stack(model.encoder, "encoder")
    weights.stack(model.decoder, "decoder")
    model.decoder.embeddings.weight = weights.weight("decoder.embed_tokens")
    model.decoder.projection.weight = weights.weight("decoder.embed_tokens")

    ids = tokenizer["model"]["vocab"] | {
        token["content"]: token["id"] for token in tokenizer["added_tokens"]
    }
    model.register_vocabulary(sorted(ids, key=ids.get))
    model.config.suppress_ids = generation["suppress_tokens"]
    model.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    model.config.alignment_heads = generation["alignment_heads"]
    model.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    model.validate()
    model.optimize(quantization="int8")

    # The folder gets its name last, so that an interrupted run is not taken for a finished one.
    converted = downloads / "converted"
    converted.mkdir()
    model.save(str(converted))
    for name in ["tokenizer.json", "preprocessor_config.json"]:
        shutil.copy(fetch(name), converted / name)
    converted.rename(target)


def fetch_voice(voice: str, downloads: Path, folder: Path) -> None:
    locale, speaker, quality = voice.split("-")
    path = f"{locale.split('_')[0]}/{locale}/{speaker}/{quality}"
    for name in [f"{voice}.onnx.json", f"{voice}.onnx"]:
        file = hf_hub_download("rhasspy/piper-voices", f"{path}/{name}", cache_dir=downloads)
        Path(file).resolve().rename(folder / name)


def main(folder: Path, whisper: str, voices: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as downloads:
        if not (folder / whisper).exists():
            convert_whisper(f"openai/{whisper}", Path(downloads), folder / whisper)
        for voice in voices:
            if not (folder / f"{voice}.onnx").exists():
                fetch_voice(voice, Path(downloads), folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
