"""Text embeddings from a pretrained sentence model. This module needs the extra `text`."""

import hashlib
import json
import sqlite3
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from recsys.core.arrays import FloatArray
from recsys.core.errors import SettingsError
from recsys.kernels.threads import get_thread_count, split_rows

_SETTING_KEY = "catalogue.text_model"
_REQUIRED_MODULES = ("huggingface_hub", "onnxruntime", "tokenizers")
_MODEL_FILE_NAMES = ("onnx/model.onnx", "tokenizer.json")
_CACHED_VECTORS_SQL = (
    "SELECT text, vector FROM vectors WHERE text IN (SELECT value FROM json_each(?))"
)
_MAX_ETAG_TIMEOUT_SECONDS = 3600
_TEXTS_PER_BATCH = 64
_MAX_TOKEN_COUNT = 64  # longer texts are truncated; a name's first tokens identify the product


def embed_texts(model: str, texts: list[str]) -> FloatArray:
    """Return a float32 unit vector per text. Vectors are cached in the Hugging Face cache."""
    if not all(map(find_spec, _REQUIRED_MODULES)):
        raise SettingsError(
            "catalogue.text_model needs the extra `text`: pip install '.[text]'.",
            code="missing_extra",
            setting=_SETTING_KEY,
            extra="text",
        )
    model_path, tokenizer_path = (_resolve_model_file(model, name) for name in _MODEL_FILE_NAMES)
    with closing(sqlite3.connect(_get_cache_path(model_path), timeout=600)) as connection:
        connection.execute(
            "CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)"
        )
        vectors_by_text = dict(connection.execute(_CACHED_VECTORS_SQL, [json.dumps(texts)]))
        if uncached_texts := sorted(
            {*texts} - {*vectors_by_text}, key=lambda text: (len(text), text)
        ):
            vectors = _run_text_model(model_path, tokenizer_path, uncached_texts).astype(np.float16)
            new_vectors = dict(zip(uncached_texts, map(bytes, vectors), strict=True))
            with connection:
                connection.executemany(
                    "INSERT OR IGNORE INTO vectors VALUES (?, ?)", new_vectors.items()
                )
            vectors_by_text |= new_vectors
    return np.array(
        [np.frombuffer(vectors_by_text[text], np.float16) for text in texts], np.float32
    )


def _resolve_model_file(model: str, file_name: str) -> Path:
    """Return the path of `file_name` in a local model directory, or in the hub's cache.

    The file is downloaded only if it is not cached.
    """
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    directory = Path(model).expanduser()
    if directory.is_absolute():
        if not (directory / file_name).is_file():
            raise SettingsError(
                f"catalogue.text_model names the directory {directory}, which has no {file_name}.",
                code="text_model_file_missing",
                setting=_SETTING_KEY,
                path=directory / file_name,
            )
        return directory / file_name
    # A very large timeout from the environment would overflow the HTTP client's timer.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_ETAG_TIMEOUT_SECONDS)
    try:
        cached_path = try_to_load_from_cache(model, file_name)
        return Path(
            cached_path if isinstance(cached_path, str) else str(hf_hub_download(model, file_name))
        )
    except Exception as error:  # the hub's errors have no common base
        raise SettingsError(
            f"catalogue.text_model: {file_name} of {model!r} could not be fetched from the "
            f"Hugging Face hub ({type(error).__name__}). Check the name and the connection, or "
            "set it to the absolute path of a model directory.",
            code="text_model_download_failed",
            setting=_SETTING_KEY,
            text_model=model,
        ) from None


def _get_cache_path(model_path: Path) -> Path:
    """Return the vector cache's path, keyed by the model file's path, size and mtime."""
    from huggingface_hub import cached_assets_path

    file_stat = model_path.stat()
    digest = hashlib.sha256(
        f"{model_path.resolve()} {file_stat.st_size} {file_stat.st_mtime_ns}".encode()
    )
    return Path(cached_assets_path("shop-recsys", "text_vectors"), f"{digest.hexdigest()[:16]}.db")


def _run_text_model(model_path: Path, tokenizer_path: Path, texts: list[str]) -> FloatArray:
    """Embed `texts` by mean pooling of token states, as sentence models are trained to."""
    import onnxruntime
    from tokenizers import Padding, Tokenizer, Truncation

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_thread_count()
    try:
        session = onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(tokenizer_path).compile()
    except Exception as error:  # onnxruntime's errors have no common base class
        raise SettingsError(
            f"catalogue.text_model cannot be loaded: {error}",
            code="text_model_load_failed",
            setting=_SETTING_KEY,
            path=model_path,
        ) from None
    sums = []
    for batch in split_rows(texts, _TEXTS_PER_BATCH):
        encodings = tokenizer.encode_batch(
            batch, padding=Padding(), truncation=Truncation(_MAX_TOKEN_COUNT)
        )
        token_ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(token_ids),
        }
        model_inputs = {node.name: inputs[node.name] for node in session.get_inputs()}
        token_states = session.run(None, model_inputs)[0]
        sums.append((token_states * mask[..., None].astype(np.float32)).sum(axis=1))
    return np.asarray(normalize(np.concatenate(sums)))
