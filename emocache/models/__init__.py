"""Networks: pretrained extractors and the heads that train on their output."""
