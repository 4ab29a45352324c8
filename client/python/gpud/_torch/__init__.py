"""The parts of gpud.torch.

functions.py is the way in, and library.py registers each operator with PyTorch. Its kernels take
their shapes from shapes.py, their derivatives from derivatives.py, and vmap from batching.py.
"""
