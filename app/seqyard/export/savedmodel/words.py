"""What a pretrained classifier or tagger takes in place of text, since a graph cannot split word pieces."""

IDS, COUNTS = ([None, None], "int32"), ([None], "int32")
TAKES_IDS = "It takes the ids that the model's tokenizer gives, with its special tokens."
