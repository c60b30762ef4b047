"""The ViT as machine code for the CPU at hand, with one configuration in each vector lane.

XLA passes every small operation through memory, and reaches a fifth of a core's arithmetic rate.
`vit.ViT` stays the definition, and tests hold these kernels equal to it.
"""
