"""A transformers model whose parameters are lazy, with its tokenizer and what it takes as input."""

import functools
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open

from clquant._errors import bad_input, unsupported
from clquant._forward import lazy, weights
from clquant._job import Source

HEAD, TOKEN_TABLE = "lm_head.weight", "model.embed_tokens.weight"
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "vocab.*", "*.bpe.model", "tekken.json")
_EXPERT_MATRICES = [("gate_proj", "up_proj", "down_proj"), ("w1", "w3", "w2")]
# A checkpoint often lacks these, and no result here depends on them.
_DISPENSABLE = re.compile(r"(^|\.)(pooler\.|position_ids$|num_batches_tracked$|masked_spec_embed$)")
_TOWER = re.compile(r"vision_|audio_|projector\.")


@contextmanager
def quietly() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _TOKENIZER_FILES)


def tokenizer_of(folder: Path | str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)


def _read_config(source: Source) -> Any:
    if not source.folder or not (source.folder / "config.json").is_file():
        raise bad_input(f"{source.path}: running a model needs its folder, with config.json")
    try:
        return transformers.AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
    except (OSError, ValueError, KeyError) as error:
        raise unsupported(
            f"{source.path}: transformers {transformers.__version__} cannot read its config.json "
            f"({str(error).splitlines()[0]}). If it has code of its own, load it in Python and pass it to clquant"
        ) from None


def _class_of(config: Any, source: Source) -> Any:
    for name in config.architectures or ():
        if hasattr(transformers, name):
            return getattr(transformers, name)
    for classes in (transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_MAPPING):
        if type(config) in classes:
            return classes[type(config)]
    raise unsupported(f"{source.path}: transformers {transformers.__version__} has no class for it")


def _stack_experts(state: dict[str, Any], prefix: str, shapes: Mapping[str, list[int]]) -> None:
    """Joins the matrices that the library made of a file's tensors of all experts."""
    gate, up, down = next(names for names in _EXPERT_MATRICES if f"{prefix}.0.{names[2]}.weight" in state)
    stacks = {}
    for stack, parts in (("gate_up_proj", [gate, up]), ("up_proj", [up]), ("down_proj", [down])):
        if (name := f"{prefix}.{stack}") in shapes and name not in state:
            experts = [[state.pop(f"{prefix}.{at}.{part}.weight") for part in parts] for at in range(shapes[name][0])]
            stacks[name] = torch.stack([torch.cat(matrices) for matrices in experts])
    # A square matrix does not show which way it is stored, but the other one does.
    are_transposed = any(list(stack.shape) != shapes[name] for name, stack in stacks.items())
    state.update({name: stack.transpose(1, 2) if are_transposed else stack for name, stack in stacks.items()})


def _restore_layout(state: dict[str, Any], folder: Path) -> None:
    """The library gives matrices of [outputs, inputs], but transformers expects tensors as its files hold them."""
    shapes = {}
    for path in sorted(folder.glob("*.safetensors")):
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                shapes[name] = file.get_slice(name).get_shape()
                if name in state and state[name] is None:
                    state[name] = file.get_tensor(name).clone()
    for name in shapes:
        prefix = name.removesuffix(".down_proj")
        if prefix != name and any(f"{prefix}.0.{down}.weight" in state for *_, down in _EXPERT_MATRICES):
            _stack_experts(state, prefix, shapes)
    matrices = [name for name, tensor in state.items() if isinstance(tensor, lazy.Lazy) and tensor.ndim == 2]
    # A square matrix is stored like the others of its module's name, such as GPT-2's c_proj.
    kinds = {
        name.split(".")[-2]
        for name in matrices
        if shapes.get(name) == list(state[name].shape)[::-1] != list(state[name].shape)
    }
    state.update({name: state[name].t() for name in matrices if "." in name and name.split(".")[-2] in kinds})


class Network:
    """`read` gives each stored tensor's values, and may be replaced between passes."""

    def __init__(self, source: Source, like: Any = None, tokenizer: Any = None) -> None:
        """`like` is the model that `source` was saved from, if that is in memory."""
        self.path, self.folder, self.device = source.path, source.folder, weights.choose_device()
        self.read = weights.streaming(source, self.device)
        self.config = _read_config(source) if like is None else type(like.config).from_pretrained(source.folder)
        vars(self.config).pop("quantization_config", None)
        self.ties_head = bool(getattr(self.config, "tie_word_embeddings", False))
        # Quantizing the embeddings gives a tied head a tensor of its own.
        is_causal = any(name.endswith("ForCausalLM") for name in self.config.architectures or ())
        if is_causal and {HEAD, TOKEN_TABLE} <= source.tensors.keys():
            self.config.tie_word_embeddings = False
        self.text_config = self.config.get_text_config()
        self._class = _class_of(self.config, source) if like is None else type(like)
        self._tensors, self._given_tokenizer = source.tensors, tokenizer
        self.parameters = inspect.signature(self._class.forward).parameters
        self.main_input: str = self._class.main_input_name
        self.takes_text = self.main_input == "input_ids"
        self.writes_text = bool(self.takes_text and self._class.can_generate() and not self.config.is_encoder_decoder)

    @functools.cached_property
    def model(self) -> Any:
        assert self.folder
        cpu = torch.device("cpu")
        state = {
            name: lazy.stored(name, tensor.shape, cpu, lambda name: self.read(name)) if tensor.dtype else None
            for name, tensor in self._tensors.items()
        }
        _restore_layout(state, self.folder)
        # The other implementations multiply all experts in one operation, which cannot be paused between them.
        options = {"experts_implementation": "eager"} if hasattr(self.config, "_experts_implementation") else {}
        lazy.Lazy.is_loading = True
        try:
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(0)
                model, info = self._class.from_pretrained(
                    None,
                    config=self.config,
                    state_dict={name: tensor for name, tensor in state.items() if tensor is not None},
                    dtype=torch.float32,
                    output_loading_info=True,
                    **options,
                )
        except (RuntimeError, ValueError) as error:
            raise bad_input(f"{self.path}: transformers cannot load it: {str(error).splitlines()[0]}") from error
        finally:
            lazy.Lazy.is_loading = False
        missing = sorted(name for name in info["missing_keys"] if not _DISPENSABLE.search(name))
        # A GGUF job has only the language model, and text passes through no tower.
        if self.takes_text and not any(map(_TOWER.search, self._tensors)):
            missing = [name for name in missing if not _TOWER.search(name)]
        if missing:
            raise bad_input(f"{self.path}: {self._class.__name__} needs '{missing[0]}', which is not in its files")
        return model.eval().requires_grad_(False).to(self.device)

    @functools.cached_property
    def table_names(self) -> set[str | None]:
        """The stored tensors whose rows are looked up."""
        tables = [module for module in self.model.modules() if isinstance(module, torch.nn.Embedding)]
        return {getattr(table.weight, "stored_name", None) for table in tables}

    @functools.cached_property
    def tokenizer(self) -> Any:
        """None if the folder has none."""
        assert self.folder
        if self._given_tokenizer or not has_tokenizer(self.folder):
            return self._given_tokenizer
        try:
            return tokenizer_of(self.folder)
        except Exception as error:  # the tokenizers library raises no narrower type
            raise bad_input(f"{self.path}: cannot load its tokenizer: {str(error).strip().splitlines()[0]}") from error

    @functools.cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The special tokens that the tokenizer puts before and after a text."""
        if not self.tokenizer:
            return [], []
        bare, framed = (self.tokenizer("a", add_special_tokens=adds)["input_ids"] for adds in (False, True))
        start = next((at for at in range(len(framed)) if framed[at : at + len(bare)] == bare), 0)
        return framed[:start], framed[start + len(bare) :]

    @property
    def longest_sample(self) -> int | None:
        positions = getattr(self.text_config, "max_position_embeddings", None)
        if not positions or positions < 0:
            return None
        # RoBERTa and its like count their positions from after the padding token's.
        stated = getattr(self.tokenizer, "model_max_length", positions)
        return int(stated if positions - 2 <= stated < positions else positions)

    def arguments(self, inputs: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        """What the model's forward() needs for one batch."""
        arguments: dict[str, Any] = {name: values.to(self.device) for name, values in inputs.items()}
        if self.config.is_encoder_decoder and "decoder_input_ids" not in arguments:
            tokens = arguments["input_ids"]
            start = getattr(self.config, "decoder_start_token_id", None) or 0
            arguments["decoder_input_ids"] = torch.cat([torch.full_like(tokens[:, :1], start), tokens[:, :-1]], 1)
        if "use_cache" in self.parameters or self.writes_text:
            arguments["use_cache"] = False
        return arguments
