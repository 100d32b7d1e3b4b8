"""Inference rules `X -> Y : cost` between the words, events and sentences of a story (Lin, Sun and Han 2017)."""
