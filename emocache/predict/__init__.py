"""Emotions for new photos, through the stages and settings that a run was trained on."""
