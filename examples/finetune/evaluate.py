"""Prints a model's loss on a fixed batch of announcements: python evaluate.py FOLDER"""

import sys

import timetable
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def measure(folder: str) -> float:
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        return float(model(**timetable.batch(tokenizer, "evaluation", 16)).loss)


if __name__ == "__main__":
    print(f"loss: {measure(sys.argv[1]):.2f}")
