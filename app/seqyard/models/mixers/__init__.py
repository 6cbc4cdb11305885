"""The layers that carry information along a sequence, one a file. `model.name=stack` is built of them."""
