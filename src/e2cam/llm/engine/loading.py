"""Loading a chat model, with every failure as one clear message."""

from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from e2cam.errors import E2camError
from e2cam.llm.engine.attention import packed_attention

_ATTENTION = "e2cam_packed"
_SUPPORTED_LAYERS = {"full_attention", "sliding_attention"}


def load(name: str, device_name: str) -> tuple[Any, Any]:
    """The tokenizer and the model, whose forward pass takes `spans` and `stop`."""
    device = _choose_device(device_name)
    disable_progress_bar()  # it would break into ours
    AttentionInterface.register(_ATTENTION, packed_attention)
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model: Any = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=torch.float32 if device.type == "cpu" else "auto",
            attn_implementation=_ATTENTION,
            trust_remote_code=False,
        )
        model.to(device).eval()
    except Exception as error:  # the hub, the file readers and torch share no base class
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise E2camError(
            f"Cannot load the model {name}: {cause}. Set llm.model to a folder, or to a chat "
            "model on Hugging Face that this machine can download and hold."
        ) from error
    if not tokenizer.chat_template:
        raise E2camError(f"{name} has no chat template. Set llm.model to an instruct model.")
    layers = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    # Recurrent layers, or attention of the model's own, would let packed sequences mix.
    if not model.is_backend_compatible() or layers - _SUPPORTED_LAYERS:
        raise E2camError(f"llm=local cannot run the architecture of {name}. Use llm=vllm.")
    return tokenizer, model


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise E2camError(f"llm.device={name} is not available. Use auto or cpu.") from error
