"""One handler per kind of job. They import torch, so only a worker's child process loads them."""
