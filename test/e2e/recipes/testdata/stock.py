"""transformers' Trainer, resuming in the usual way."""

from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

checkpoints = Path("/workspace/output/checkpoints")
checkpoints.mkdir(parents=True, exist_ok=True)
settings = TrainingArguments(str(checkpoints), max_steps=200, save_steps=20, save_total_limit=2, disable_tqdm=True)
model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=16, n_positions=4))
data = [{"input_ids": row, "labels": row} for row in torch.arange(2048).reshape(-1, 4) % 16]
Trainer(model, settings, train_dataset=data).train(resume_from_checkpoint=get_last_checkpoint(checkpoints))
