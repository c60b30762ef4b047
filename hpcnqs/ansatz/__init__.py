"""Wave functions: the ViT, its sign prior and projection, and growing it."""
