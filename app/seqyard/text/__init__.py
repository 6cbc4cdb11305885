"""Files, tokens, vocabularies and windows over a token stream."""
