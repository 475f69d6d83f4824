"""Small tokenizers of each kind that GGUF can hold, trained on a few lines."""

import io
import json

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import GemmaTokenizerFast, LlamaTokenizerFast, PreTrainedTokenizerFast

TEXT = (
    "The quick brown fox doesn't jump; it's 1234567 km, or 3.14159e-10 ly, and WE'LL see HTTPServer/v2.\n"
    "Über naïve café. Привет, мир! Γειά σου. 你好，世界。こんにちは 안녕하세요 مرحبا नमस्ते 🙂👍🏽\n\n"
    "def f(x):\n\treturn  x ** 2   # two  spaces\r\n    indented()\n \n 2024-01-02 00:59 $1,000.50 ²³ ٣٤"
)
UNSEEN = "ᚠᚢ ☃ zebra's 98765 QUIZ \t\t mixedCase\u00a0no-break ending  "
CHAT_TEMPLATE = "{% for m in messages %}<|start|>{{ m.role }}: {{ m.content }}<|end|>{% endfor %}<|start|>assistant:"

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*|"
EXPRESSIONS = {
    "qwen2": _WORDS + r"\p{N}" + _REST,
    "llama-bpe": _WORDS + r"\p{N}{1,3}" + _REST,
    "smaug-bpe": _WORDS + r"\p{N}{1,3}" + _REST,
    "tekken": _CASED + r"\p{N}" + _REST.replace(r"[\r\n]*", r"[\r\n/]*"),
}
BYTE_LEVEL = ["gpt-2", "smollm", *EXPRESSIONS]
PIECES = ["sentencepiece", "sentencepiece-alone", "byte-fallback", "gemma"]


def byte_level(splitter):
    """It learns merges across every boundary, so that a wrong splitter shows."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=splitter in ("llama-bpe", "tekken")))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=480, initial_alphabet=alphabet, max_token_length=4, show_progress=False)
    tokenizer.train_from_iterator([TEXT], trainer)
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=splitter not in EXPRESSIONS)]
    if splitter == "smollm":
        steps.insert(0, pre_tokenizers.Digits(individual_digits=True))
    elif splitter in EXPRESSIONS:
        steps.insert(0, pre_tokenizers.Split(Regex(EXPRESSIONS[splitter]), "isolated"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps) if len(steps) > 1 else steps[0]
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    if splitter == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if splitter in ("llama-bpe", "tekken"):
        start = ("<s>", tokenizer.token_to_id("<s>"))
        template = processors.TemplateProcessing("<s> $A", special_tokens=[start])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def pieces(kind, folder):
    model, is_gemma = io.BytesIO(), kind == "gemma"
    gemma_ids = {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "eos_piece": "<eos>", "bos_piece": "<bos>"}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT.splitlines()),
        model_writer=model,
        model_type="bpe",
        vocab_size=480,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=not is_gemma,
        minloglevel=2,
        **({**gemma_ids, "user_defined_symbols": ["▁▁", "▁▁▁", "\n"]} if is_gemma else {}),
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    if is_gemma:
        return GemmaTokenizerFast(str(folder / "tokenizer.model"))
    return LlamaTokenizerFast(str(folder / "tokenizer.model"), legacy=True)


def save(kind, folder):
    tokenizer = byte_level(kind) if kind in BYTE_LEVEL else pieces(kind, folder)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|start|>", "<|end|>"]})
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)
    if kind == "byte-fallback":
        (folder / "tokenizer.model").unlink()
    if kind == "sentencepiece-alone":
        (folder / "tokenizer.json").unlink()
        settings = json.loads((folder / "tokenizer_config.json").read_text())
        del settings["add_prefix_space"]  # only a fast tokenizer writes this null
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if kind == "smollm":  # as older versions wrote the merges
        saved = json.loads((folder / "tokenizer.json").read_text())
        saved["model"]["merges"] = [" ".join(pair) for pair in saved["model"]["merges"]]
        (folder / "tokenizer.json").write_text(json.dumps(saved))
    return tokenizer
