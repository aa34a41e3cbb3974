"""From captions to graphs: valid words, SenticNet and WordNet, counts. Pure functions."""
