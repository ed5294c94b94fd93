"""The `espnet-batching` command: what a training's batches cost, and how to switch."""
