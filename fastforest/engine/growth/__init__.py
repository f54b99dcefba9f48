"""Grow trees from ranks. `builder` drives the stages; `grower` is the loop over one tree's nodes."""

from fastforest.engine.growth.builder import ForestBuilder, Grown
from fastforest.engine.growth.sampling import Sampler
from fastforest.engine.growth.settings import Settings

__all__ = ["ForestBuilder", "Grown", "Sampler", "Settings"]
