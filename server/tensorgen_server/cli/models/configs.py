"""Builds a model on the meta device from a config, with transformers' own classes only."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from tensorgen import InvalidArgument
from tensorgen.values import documents
from tensorgen.values.dtypes import FLOATS, as_dtype
from tensorgen.values.errors import about, one_of
from tensorgen_server.formats.checkpoints import CONFIG
from tensorgen_server.formats.contents import shown

_LOADING_KEYS = {
    "auto_map",
    "custom_pipelines",
    "configuration_files",
    "transformers_weights",
    "quantization_config",
    *(
        form.format(part)
        for part in ("attn", "experts")
        for form in ("{}_implementation", "_{}_implementation", "_{}_implementation_internal")
    ),
}
"""Config keys that name code to run, other files to read, or a storage format. None affects the architecture."""


def model_of(location: str, dtype: str | None) -> Any:
    """Returns the model for a config file or its folder, in this dtype or the config's."""
    wanted = None if dtype is None else _float_dtype(dtype)
    path = Path(location, CONFIG) if Path(location).is_dir() else Path(location)
    with open(path, "rb") as file, about(str(path)):
        document = documents.loads(file.read(documents.MOST_LENGTH + 1))
        kind = document.get("model_type")
        if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
            known = f"a model of transformers {transformers.__version__}, since code in the folder is never run"
            raise InvalidArgument.about("model_type", kind, known)
        if document.get("quantization_config") and wanted is None:
            raise InvalidArgument("it has a quantization_config: give --dtype to write the model unquantised")
        try:
            return _build(document, wanted)
        except InvalidArgument:
            raise
        except Exception as error:  # a wrong field can fail anywhere in a constructor
            problem = " ".join(f"{type(error).__name__}: {error}".split())
            raise InvalidArgument(f"transformers cannot build this model: {shown(problem)}") from None


def _float_dtype(name: object) -> torch.dtype:
    dtype = as_dtype(name)
    if not dtype.is_float:
        raise InvalidArgument.about("dtype", str(dtype), one_of(FLOATS))
    return getattr(torch, dtype)


def _without_loading_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_loading_keys(each) for key, each in value.items() if key not in _LOADING_KEYS}


def _build(document: dict[str, Any], dtype: torch.dtype | None) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, CONFIG).write_text(json.dumps(_without_loading_keys(document)))
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    dtype = dtype or _float_dtype(config.dtype or config.get_text_config().dtype or "float32")
    kind = _class_of(config)
    with torch.device("meta"):
        model = kind._from_config(config, dtype=dtype)  # what each Auto class's `from_config` calls
    model.config.architectures = [kind.__name__]
    return model


def _class_of(config: Any) -> Any:
    if config.architectures:
        name = config.architectures[0]
        kind = getattr(transformers, name, None)
        if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
            raise InvalidArgument.about("architectures", name, f"a model of transformers {transformers.__version__}")
        return kind
    for classes in (
        transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
        transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
        transformers.MODEL_FOR_MASKED_LM_MAPPING,
        transformers.MODEL_FOR_CAUSAL_LM_MAPPING,
        transformers.MODEL_MAPPING,
    ):
        if isinstance(kind := classes.get(type(config), None), type):
            return kind
    raise InvalidArgument.about("architectures", None, "the name of a model class")
