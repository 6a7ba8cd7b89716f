"""Tasks that adapt a pretrained model."""
