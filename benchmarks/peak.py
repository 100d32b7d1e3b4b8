"""The CPU's peak rate of matrix products, and the rate that karna's linear layers reach over a whole prediction.

python benchmarks/peak.py MODEL DATA
"""

import sys
import time
import timeit

import torch

import karna
from karna.models.cpu_kernels import use_training_kernels

QUESTION_COUNT = 160
TOKEN_COUNT = 1536


@torch.no_grad()
def measure_peak_flops(bf16):
    layer, states = torch.nn.Linear(768, 3072), torch.randn(TOKEN_COUNT, 768)
    with use_training_kernels(layer), torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        seconds = min(timeit.repeat(lambda: layer(states), number=1, repeat=20))
    return 2 * TOKEN_COUNT * layer.weight.numel() / seconds


def main(model, data):
    *rows, warmup_row = karna.load_dataset(data, split="validation").to_list()
    pipe = karna.pipeline(model, device="cpu")
    pipe(warmup_row)
    flop_counts = []
    for layer in pipe.model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(lambda layer, _, out: flop_counts.append(2 * layer.in_features * out.numel()))
    start_time = time.perf_counter()
    pipe(rows[:QUESTION_COUNT])
    flops = sum(flop_counts) / (time.perf_counter() - start_time)
    peak_flops = measure_peak_flops(pipe.bf16)
    print(f"{flops / 1e9:.0f} of {peak_flops / 1e9:.0f} GFLOP/s ({flops / peak_flops:.0%}), bf16={pipe.bf16}")


if __name__ == "__main__":
    main(*sys.argv[1:])
