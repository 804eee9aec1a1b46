"""The site classifier, whose logits are the features of the structured model."""
