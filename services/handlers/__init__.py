"""Each kind of job has a handler. They import torch, so only a worker's child process loads them."""
