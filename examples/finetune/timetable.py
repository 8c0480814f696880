"""Made-up station announcements, for a language model to learn the style of."""

import random

import torch
from transformers import PreTrainedTokenizerBase

TOWNS = ["Ashford", "Bristol", "Carlisle", "Dover", "Exeter", "Glasgow", "Leeds", "York"]


def announcement(draw: random.Random) -> str:
    time = f"{draw.randrange(6, 23)}:{draw.randrange(0, 60, 15):02}"
    return f"The {time} to {draw.choice(TOWNS)} is now boarding at platform {draw.randrange(1, 10)}. Mind the gap."


def batch(tokenizer: PreTrainedTokenizerBase, seed: str, size: int) -> dict[str, torch.Tensor]:
    """The same seed gives the same batch, so a job that restarts sees the data that it would have seen."""
    draw = random.Random(seed)
    tokenizer.pad_token = tokenizer.eos_token
    inputs = tokenizer([announcement(draw) for _ in range(size)], padding=True, return_tensors="pt")
    return {**inputs, "labels": inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)}
