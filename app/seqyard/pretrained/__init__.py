"""Finding a pretrained model's files and understanding them. It loads no engine."""
