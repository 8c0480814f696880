"""transformers' Trainer as it is written for one machine. Each process has data of its own."""

import os

import torch
from report import report
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

arguments = TrainingArguments("/tmp/output", max_steps=2, learning_rate=0.1, save_strategy="no", disable_tqdm=True)
model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=16, n_positions=4))
tokens = torch.tensor(list(os.urandom(256))).reshape(64, 4) % 16
Trainer(model, arguments, train_dataset=[{"input_ids": row, "labels": row} for row in tokens]).train()
report(model)
# Gloo's threads abort the process if they still hold a tensor when Python exits.
torch.distributed.barrier()
torch.distributed.destroy_process_group()
