"""The tokenizer and pretrained text models."""
