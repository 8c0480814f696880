"""Fine-tunes the last block of a small GPT-2 on every rank that torchrun has started, and resumes after a restart."""

import os
from pathlib import Path

import evaluate
import timetable
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from transformers import AutoModelForCausalLM, AutoTokenizer

# The initializer has downloaded the model. Only what is in the workspace outlives a pod.
BASE, OUTPUT = "/workspace/model", Path("/workspace/output")
CHECKPOINT = OUTPUT / "checkpoint.pt"
STEPS, SAVE_EVERY = 40, 5

on_gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
dist.init_process_group("nccl" if on_gpu else "gloo", device_id=device if on_gpu else None)
rank = dist.get_rank()

tokenizer = AutoTokenizer.from_pretrained(BASE)
model = AutoModelForCausalLM.from_pretrained(BASE).to(device).requires_grad_(False)
block = model.transformer.h[-1].requires_grad_(True)
optimizer = torch.optim.AdamW(block.parameters(), lr=5e-4)

done = 0
if CHECKPOINT.exists():
    saved = torch.load(CHECKPOINT, map_location=device)
    block.load_state_dict(saved["block"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]
    print(f"resumed from step {done}", flush=True)
elif rank == 0:
    print(f"loss before training: {evaluate.measure(BASE):.2f}", flush=True)

parallel = DistributedDataParallel(model)
for step in range(done + 1, STEPS + 1):
    inputs = timetable.batch(tokenizer, f"step {step}, rank {rank}", 4)
    loss = parallel(**{name: tensor.to(device) for name, tensor in inputs.items()}).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0 and step % SAVE_EVERY == 0:
        # A rename is atomic, so a crash leaves either the old checkpoint or the new one.
        partial = CHECKPOINT.with_suffix(".partial")
        torch.save({"step": step, "block": block.state_dict(), "optimizer": optimizer.state_dict()}, partial)
        partial.replace(CHECKPOINT)
        print(f"saved step {step} of {STEPS}, loss {loss.item():.2f}", flush=True)

if rank == 0:
    model.save_pretrained(OUTPUT / "final")
    tokenizer.save_pretrained(OUTPUT / "final")
dist.barrier()
dist.destroy_process_group()
