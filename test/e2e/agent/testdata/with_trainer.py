"""transformers' Trainer, with nothing in it for Trainyard."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

arguments = TrainingArguments("/tmp/output", max_steps=3000, logging_steps=5, save_strategy="no", report_to="none")
model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_head=2, n_embd=64, vocab_size=64, n_positions=32))
rows = [(torch.arange(32) + start) % 64 for start in range(512)]
Trainer(model, arguments, train_dataset=[{"input_ids": row, "labels": row} for row in rows]).train()
