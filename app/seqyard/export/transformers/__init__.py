"""A fine-tuned model as a folder that Hugging Face's transformers loads."""
