"""The configs that every Hydra application sees. Anything else here could shadow one of the devkit's."""
