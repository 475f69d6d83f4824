"""From prompts to a checkpoint with static activation scales: fp8, int8, or nvfp4 with 4-bit activations.

python static_activations.py MODEL PROMPTS.txt -o OUTPUT --scheme fp8
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import clquant


def calibrate(name: str, prompts: list[str], max_tokens: int, ignore_beyond: float | None) -> clquant.Calibrator:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype="auto")
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    with clquant.torch.calibrate(model, clquant.Calibrator(ignore_beyond=ignore_beyond)) as calibrator:
        # One at a time, so that no padding is counted.
        for prompt in prompts:
            if tokenizer.chat_template:
                chat = [{"role": "user", "content": prompt}]
                prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
            tokens = tokenizer(prompt, add_special_tokens=not tokenizer.chat_template, return_tensors="pt").input_ids
            model(tokens[:, :max_tokens].to(model.device), use_cache=False)
    return calibrator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a folder, or ORG/NAME on the Hugging Face hub")
    parser.add_argument("prompts", type=Path, help="a text file with one prompt on each line")
    parser.add_argument("-o", "--output", required=True)
    parser.add_argument("--scheme", choices=["fp8", "int8", "nvfp4"], default="fp8")
    # A language model's rare huge activations carry signal, so by default nothing is clipped.
    parser.add_argument("--method", choices=["minmax", "percentile", "kl", "mse"], default="minmax")
    parser.add_argument("--ignore-beyond", type=float, help="leave larger magnitudes out of the ranges")
    parser.add_argument("--max-tokens", type=int, default=2048)
    parser.add_argument("--table", help="also save the ranges here, for `clquant quantize --activations`")
    parser.add_argument("--force", action="store_true", help="replace outputs that exist")
    arguments = parser.parse_args()

    prompts = [line for line in arguments.prompts.read_text("utf-8-sig").splitlines() if line.strip()]
    if not prompts:
        parser.error(f"{arguments.prompts} holds no prompt")
    for output in filter(None, (arguments.output, arguments.table)):
        if Path(output).exists() and not arguments.force:
            parser.error(f"{output} exists; --force replaces it")
    calibrator = calibrate(arguments.model, prompts, arguments.max_tokens, arguments.ignore_beyond)
    table = calibrator.compute(arguments.method)
    if arguments.table:
        table.save(arguments.table, force=arguments.force)
    report = clquant.quantize_checkpoint(
        arguments.model, arguments.output, arguments.scheme, activations=table, force=arguments.force
    )
    print(f"{report.path}: {report.output_bytes / 1e6:.1f} MB, calibrated on {len(prompts)} prompts")


if __name__ == "__main__":
    main()
