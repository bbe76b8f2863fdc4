"""Sentence embeddings by sentence-transformers/all-MiniLM-L6-v2 (Apache 2.0)."""

from collections.abc import Sequence

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from bench.cache import cache_path, cached_arrays, digest, progress

# The model's ONNX export, which runs without torch.
MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
MAX_TOKENS = 256
BATCH_TOKENS = 1024


def embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """Return a unit vector per text, from the cache if these texts were embedded before."""
    path = cache_path("embeddings", f"{digest(MODEL, *texts)}.npz")
    return cached_arrays(path, lambda: {"vectors": _run_model(texts)})["vectors"]


def _run_model(texts: Sequence[str]) -> NDArray[np.float32]:
    progress(f"embedding {len(texts):,} texts")
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)

    encode = tokenizer.compile().encode
    tokens = [encode(text).ids for text in texts]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(texts), DIMENSIONS), np.float32)
    # Texts of one length need no padding, so no work is wasted and the mean needs no mask.
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, -(-len(rows) * length // BATCH_TOKENS)):
            ids = np.array([tokens[row] for row in batch], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            vectors[batch] = model.run(None, inputs)[0].mean(axis=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
