"""`torch.compile(backend="gemmary")`: a model's products, as operations derived from it."""
