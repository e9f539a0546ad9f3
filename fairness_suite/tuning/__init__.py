"""LoRA fine-tuning. Only `worker`, which runs in a process of its own, imports torch."""
