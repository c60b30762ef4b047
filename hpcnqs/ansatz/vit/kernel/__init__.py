"""The ViT as machine code for the CPU at hand, with one configuration in each vector lane.

XLA passes every small operation through memory, and reaches a fifth of a core's arithmetic rate.
`network.Transformer` stays the definition, and `backend` holds these kernels equal to it.
"""
