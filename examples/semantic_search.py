"""Search a folder's text and Markdown files by meaning, with all-MiniLM-L6-v2.

pip install ".[example]"
nearkin serve &
python examples/semantic_search.py add docs
python examples/semantic_search.py ask "What if the power fails?"
"""

import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import typer
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from nearkin.client import Client, NearkinError

MODEL = "Xenova/all-MiniLM-L6-v2"  # as ONNX, which needs no PyTorch; 90 MB, downloaded once
DIMENSION = 384
INDEX = "paragraphs"

app = typer.Typer(add_completion=False)


class Embedder:
    def __init__(self) -> None:
        onnxruntime.disable_telemetry_events()
        self._model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
        self._tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(256)

    def __call__(self, text: str) -> np.ndarray:
        """The mean of the tokens' vectors."""
        ids = np.array([self._tokenizer.encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        return self._model.run(None, feed)[0][0].mean(0)


def paragraphs(path: Path) -> list[str]:
    """The prose, without Markdown's code, headings, tables and comments."""
    text = re.sub(r"(?ms)^```.*?^```|^(#|\||<!--).*?$", "", path.read_text("utf-8-sig"))
    return [" ".join(block.split()) for block in re.split(r"\n\s*\n", text) if block.strip()]


@app.command()
def add(folder: Path) -> None:
    """Index each paragraph. Run it again after editing the files."""
    with Client() as client:
        index = client.create_index(INDEX, DIMENSION, exist_ok=True)
        embed = Embedder()
        for path in sorted([*folder.rglob("*.txt"), *folder.rglob("*.md")]):
            texts = paragraphs(path)
            index.upsert(
                ids=[f"{path}#{n}" for n in range(len(texts))],
                vectors=[embed(text) for text in texts],
                metadata=[{"file": path, "n": n, "text": text} for n, text in enumerate(texts)],
                delete={"filter": {"file": path}},  # its earlier paragraphs
            )
        print(f"{index.count()} paragraphs")


@app.command()
def ask(question: str, k: int = 3, file: str | None = None) -> None:
    """Print the nearest paragraphs, of all files or of one."""
    with Client() as client:
        index = client.index(INDEX)
        index.describe()  # so that a missing server or index shows before the model is downloaded
        only = {"file": file} if file else None
        for hit in index.search(Embedder()(question), k, filter=only):
            print(f"{hit.distance:.3f} {hit.id}\n{hit.metadata['text']}\n")


if __name__ == "__main__":
    try:
        app()
    except NearkinError as error:
        sys.exit(str(error))
