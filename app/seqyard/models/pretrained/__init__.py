"""The architectures that pretrained checkpoints have. `pretrained/families.py` names their weights."""
