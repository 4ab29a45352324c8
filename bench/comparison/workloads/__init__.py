"""The rows of bench/compare and of bench/jobs."""

from . import augmentation, fused, mri, operators, volumes

OPERATORS = operators.WORKLOADS
JOBS = fused.WORKLOADS | volumes.WORKLOADS | augmentation.WORKLOADS | mri.WORKLOADS
