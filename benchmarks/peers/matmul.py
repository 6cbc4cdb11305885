"""Squares a large matrix again and again, for the machine's rate: python -m peers.matmul LOG

PyTorch's product is the fastest of those at hand.
"""

import sys

import torch

from workloads import MATMUL_SIZE, repeat

if __name__ == "__main__":
    square, result = (torch.rand(MATMUL_SIZE, MATMUL_SIZE) for _ in range(2))
    repeat(lambda: torch.mm(square, square, out=result), sys.argv[1])
